package flight

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/flightsrv/flightsrv/internal/server/streamstats"
	"github.com/flightsrv/flightsrv/internal/stream"
	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
	"github.com/flightsrv/flightsrv/protocol"
)

func (s *service) DoGet(ticket *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	request, err := protocol.ParseRequest(ticket.GetTicket())
	if err != nil {
		return invalid("ticket", err)
	}
	ctx := stream.Context()
	c := callOf(ctx)
	about := streamstats.Info{Request: c.id, Peer: c.peer, Caller: c.caller.Name,
		Dataset: datasetsOf(request), Epoch: request.Epoch, Shard: request.Shard, Shards: max(request.Shards, 1)}
	out := sink{stream, s, c, s.streams.Open(about)}
	defer func() {
		sent := out.Close()
		c.note("dataset", about.Dataset, "epoch", about.Epoch, "shard", about.Shard, "shards", about.Shards, "rows", sent.Rows, "bytes", sent.Bytes)
	}()
	shared, err := s.takeOffer(ctx, &request, out)
	if err != nil {
		return err
	} else if shared == nil {
		return s.loader.Stream(ctx, request, out)
	}
	defer shared.close()
	return s.loader.Stream(ctx, request, shared)
}

// datasetsOf names what a request reads, at a length that suits a log.
func datasetsOf(r protocol.Request) string {
	var names []string
	for _, source := range r.Sources() {
		names = append(names, source.Dataset)
	}
	return fmt.Sprintf("%.300s", strings.Join(names, ","))
}

// sink blocks while the client's flow-control window is full.
type sink struct {
	stream  flight.FlightService_DoGetServer
	service *service
	call    *call
	*streamstats.Stream
}

func (s sink) Begin(prepared *stream.Prepared) error {
	s.Planned(prepared.Steps())
	return s.stream.Send(&flight.FlightData{DataHeader: flightdata.SchemaHeader(prepared.Schema)})
}

// Sent counts a batch.
func (s sink) Sent(rows, bytes int64) {
	if !s.call.hasSentBatch.Swap(true) {
		s.service.hasSentBatch.Store(true)
	}
	s.Stream.Sent(rows, bytes)
}

func (s sink) Send(batch stream.Batch) error {
	s.call.sendBuffer.fit(len(batch.Body))
	err := s.Await(func() error { return s.stream.SendMsg(batch) })
	if err == nil {
		s.Sent(batch.Rows, int64(len(batch.Body)))
	}
	return err
}
