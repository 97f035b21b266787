// This is ../client_test.go on the import path that programs written for Arrow v15 have.

package arrow15

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/flight"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/integration/internal/binary"
	"github.com/flightsrv/flightsrv/protocol"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestStockClient(t *testing.T) {
	client := must(flight.NewClientWithMiddleware(binary.ServeExample(t), nil, nil, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer client.Close()
	get := func(ticket []byte) *flight.Reader {
		reader := must(flight.NewRecordReader(must(client.DoGet(t.Context(), &flight.Ticket{Ticket: ticket}))))
		t.Cleanup(reader.Release)
		return reader
	}
	read := func(ticket []byte) (ids []int64, first protocol.BatchMetadata) {
		reader := get(ticket)
		if shape, _ := reader.Schema().Field(2).Metadata.GetValue(protocol.ShapeKey); shape != "[8,8]" {
			t.Errorf("pixels has the shape %s", shape)
		}
		for reader.Next() {
			if ids == nil {
				must(0, json.Unmarshal(reader.LatestAppMetadata(), &first))
			}
			ids = append(ids, reader.Record().Column(0).(*array.Int64).Int64Values()...)
		}
		return must(ids, reader.Err()), first
	}
	whole, _ := read(protocol.Request{Dataset: "figures", Epoch: 2}.Ticket())

	t.Run("shards take turns, and resume on one", func(t *testing.T) {
		request := protocol.Request{Dataset: "figures", Epoch: 2, Shards: 2, BatchSize: 16}
		info := must(client.GetFlightInfo(t.Context(), &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: request.Ticket()}))
		even, first := read(info.Endpoint[0].Ticket.Ticket)
		odd, _ := read(info.Endpoint[1].Ticket.Ticket)
		var both []int64
		for i := range even {
			both = append(both, even[i], odd[i])
		}
		if len(whole) != 120 || slices.IsSorted(whole) || !slices.Equal(both, whole) {
			t.Errorf("two shards gave %v, and one gave %v", both, whole)
		}
		if rest, _ := read(protocol.Request{Dataset: "figures", Epoch: 2, Resume: &first.Resume}.Ticket()); !slices.Equal(rest, whole[32:]) {
			t.Errorf("resuming gave %v", rest)
		}
	})

	t.Run("what is read can be uploaded", func(t *testing.T) {
		listed := must(must(client.ListFlights(t.Context(), &flight.Criteria{})).Recv())
		reader, stream := get(listed.Endpoint[0].Ticket.Ticket), must(client.DoPut(t.Context()))
		writer := flight.NewRecordWriter(stream, ipc.WithSchema(reader.Schema()))
		writer.SetFlightDescriptor(&flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{"copy"}})
		for reader.Next() {
			must(0, writer.Write(reader.Record()))
		}
		must(0, errors.Join(reader.Err(), writer.Close(), stream.CloseSend()))
		var uploaded, original protocol.Description
		must(0, json.Unmarshal(must(stream.Recv()).AppMetadata, &uploaded))
		inspect := &flight.Action{Type: protocol.InspectAction, Body: must(json.Marshal(protocol.Target{Dataset: "figures"}))}
		must(0, json.Unmarshal(must(must(client.DoAction(t.Context(), inspect)).Recv()).Body, &original))
		if uploaded.Rows != 120 || uploaded.ID != original.ID { // equal ids mean that every value came through
			t.Errorf("uploaded %+v, from %+v", uploaded, original)
		}
	})

	t.Run("errors have codes", func(t *testing.T) {
		for ticket, want := range map[string]codes.Code{`{"dataset":"absent"}`: codes.NotFound, `{`: codes.InvalidArgument} {
			if _, err := must(client.DoGet(t.Context(), &flight.Ticket{Ticket: []byte(ticket)})).Recv(); status.Code(err) != want {
				t.Errorf("%s: %v", ticket, err)
			}
		}
	})
}
