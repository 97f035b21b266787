// The module in arrow15 runs this same test on Arrow v15, which cannot be linked beside v18.

package integration

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/integration/internal/binary"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

func TestStockClient(t *testing.T) {
	conn := must.Get(grpc.NewClient(binary.ServeExample(t), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	client := flight.NewFlightServiceClient(conn) // v15's flight.Client lacks PollFlightInfo
	get := func(ticket []byte) *flight.Reader {
		reader := must.Get(flight.NewRecordReader(must.Get(client.DoGet(t.Context(), &flight.Ticket{Ticket: ticket}))))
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
				must.Get(0, json.Unmarshal(reader.LatestAppMetadata(), &first))
			}
			ids = append(ids, reader.RecordBatch().Column(0).(*array.Int64).Int64Values()...)
		}
		return must.Get(ids, reader.Err()), first
	}
	whole, _ := read(protocol.Request{Dataset: "figures", Epoch: 2}.Ticket())

	t.Run("shards take turns, and resume on one", func(t *testing.T) {
		request := protocol.Request{Dataset: "figures", Epoch: 2, Shards: 2, BatchSize: 16}
		info := must.Get(client.GetFlightInfo(t.Context(), &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: request.Ticket()}))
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
		listed := must.Get(must.Get(client.ListFlights(t.Context(), &flight.Criteria{})).Recv())
		reader, stream := get(listed.Endpoint[0].Ticket.Ticket), must.Get(client.DoPut(t.Context()))
		writer := flight.NewRecordWriter(stream, ipc.WithSchema(reader.Schema()))
		writer.SetFlightDescriptor(&flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{"copy"}})
		for reader.Next() {
			must.Get(0, writer.Write(reader.RecordBatch()))
		}
		must.Get(0, errors.Join(reader.Err(), writer.Close(), stream.CloseSend()))
		var uploaded, original protocol.Description
		must.Get(0, json.Unmarshal(must.Get(stream.Recv()).AppMetadata, &uploaded))
		inspect := &flight.Action{Type: protocol.InspectAction, Body: must.Get(json.Marshal(protocol.Target{Dataset: "figures"}))}
		must.Get(0, json.Unmarshal(must.Get(must.Get(client.DoAction(t.Context(), inspect)).Recv()).Body, &original))
		if uploaded.Rows != 120 || uploaded.ID != original.ID { // equal ids mean that every value came through
			t.Errorf("uploaded %+v, from %+v", uploaded, original)
		}
	})

	t.Run("polling follows a job to its dataset", func(t *testing.T) {
		poll := func(command any) (*flight.FlightInfo, error) {
			for next := (&flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: must.Get(json.Marshal(command))}); ; {
				state, err := client.PollFlightInfo(t.Context(), next)
				if next = state.GetFlightDescriptor(); next == nil {
					return state.GetInfo(), err
				}
			}
		}
		info := must.Get(poll(protocol.Warm{Sources: []string{"figures.jsonl"}, Name: "halves", DType: "float16"}))
		var metadata protocol.InfoMetadata
		must.Get(0, json.Unmarshal(info.AppMetadata, &metadata))
		if ids, _ := read(info.Endpoint[0].Ticket.Ticket); len(ids) != 120 || metadata.Job.State != protocol.Done || metadata.Job.Name != "halves" {
			t.Errorf("%d rows, from %+v", len(ids), metadata.Job)
		}
		for _, command := range []any{protocol.Poll{Job: metadata.Job.ID}, protocol.Request{Dataset: "halves"}} {
			if info := must.Get(poll(command)); info.TotalRecords != 120 {
				t.Errorf("%v gave %v", command, info)
			}
		}
		if _, err := poll(protocol.Warm{Sources: []string{"absent.csv"}}); status.Code(err) != codes.NotFound {
			t.Errorf("a job that fails gave %v", err)
		}
	})

	t.Run("errors have codes", func(t *testing.T) {
		for ticket, want := range map[string]codes.Code{`{"dataset":"absent"}`: codes.NotFound, `{`: codes.InvalidArgument} {
			if _, err := must.Get(client.DoGet(t.Context(), &flight.Ticket{Ticket: []byte(ticket)})).Recv(); status.Code(err) != want {
				t.Errorf("%s: %v", ticket, err)
			}
		}
	})
}
