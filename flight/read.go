package flight

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/live"
	"github.com/flightsrv/flightsrv/internal/loader"
	"github.com/flightsrv/flightsrv/protocol"
)

// maxTicketBytes bounds all the tickets of one FlightInfo together.
const maxTicketBytes = 64 << 20

// storedOrder is the request that a path descriptor stands for.
func storedOrder(dataset string) protocol.Request {
	return protocol.Request{Dataset: dataset, Shuffle: new(false)}
}

func pathOf(dataset string) *flight.FlightDescriptor {
	return &flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{dataset}}
}

func requestOf(d *flight.FlightDescriptor) (protocol.Request, error) {
	if d.GetType() == flight.DescriptorCMD {
		request, err := protocol.ParseRequest(d.Cmd)
		return request, invalid("request", err)
	}
	if len(d.GetPath()) != 1 {
		return protocol.Request{}, fault.Invalid.Errorf("the descriptor's path has %d parts; give one: a dataset's name or id", len(d.GetPath()))
	}
	return storedOrder(d.Path[0]), nil
}

// ListFlights lists a dataset under each of its names, or under its id if it has none.
func (s *service) ListFlights(_ *flight.Criteria, stream flight.FlightService_ListFlightsServer) error {
	entries, err := s.Cache.List(stream.Context())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		reference := entry.Name
		if reference == "" {
			reference = string(entry.ID)
		}
		plan, err := loader.Listed(entry.Summary)
		if err != nil {
			return err
		}
		info, err := s.flightInfo(pathOf(reference), plan, nil)
		if err != nil {
			return err
		}
		if err := stream.Send(info); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) GetFlightInfo(ctx context.Context, d *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	request, err := requestOf(d)
	if err != nil {
		return nil, err
	}
	callOf(ctx).note("dataset", datasetsOf(request))
	plan, err := s.loader.Plan(ctx, request)
	if err != nil {
		return nil, err
	}
	return s.flightInfo(d, plan, nil)
}

func (s *service) flightInfo(d *flight.FlightDescriptor, plan *loader.Plan, job *protocol.Job) (*flight.FlightInfo, error) {
	request := plan.Request
	if request.Shards*(len(request.Ticket())+len(strings.Join(s.Replicas, " "))) > maxTicketBytes {
		return nil, fault.TooLarge.Errorf("the tickets of %d shards would take over %d MiB; ask for fewer columns or a shorter filter, or write each ticket by hand",
			request.Shards, maxTicketBytes>>20)
	}
	about := plan.Info()
	about.Job = job
	metadata, err := json.Marshal(about)
	info := &flight.FlightInfo{
		FlightDescriptor: d,
		Schema:           flight.SerializeSchema(plan.Schema, memory.DefaultAllocator),
		TotalRecords:     plan.Rows(),
		TotalBytes:       -1,
		AppMetadata:      metadata,
	}
	for request.Shard = range request.Shards {
		info.Endpoint = append(info.Endpoint, &flight.FlightEndpoint{Ticket: &flight.Ticket{Ticket: request.Ticket()}, Location: s.replicas.of(request)})
	}
	return info, err
}

func (s *service) GetSchema(ctx context.Context, d *flight.FlightDescriptor) (*flight.SchemaResult, error) {
	request, err := requestOf(d)
	if err != nil {
		return nil, err
	}
	served, err := s.loader.Schema(ctx, request)
	if err != nil {
		return nil, err
	}
	return &flight.SchemaResult{Schema: flight.SerializeSchema(served, memory.DefaultAllocator)}, nil
}

func (s *service) DoGet(ticket *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	request, err := protocol.ParseRequest(ticket.GetTicket())
	if err != nil {
		return invalid("ticket", err)
	}
	c := callOf(stream.Context())
	about := live.About{Request: c.id, Peer: c.peer, Caller: c.caller.Name,
		Dataset: datasetsOf(request), Epoch: request.Epoch, Shard: request.Shard, Shards: max(request.Shards, 1)}
	out := sink{stream, s.streams.Open(about)}
	defer func() {
		sent := out.Close()
		c.note("dataset", about.Dataset, "epoch", about.Epoch, "shard", about.Shard, "shards", about.Shards, "rows", sent.Rows, "bytes", sent.Bytes)
	}()
	return s.loader.Stream(stream.Context(), request, out)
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
	stream flight.FlightService_DoGetServer
	*live.Stream
}

func (s sink) Begin(plan *loader.Plan) error {
	s.Planned(plan.Steps())
	payload := ipc.GetSchemaPayload(plan.Schema, memory.DefaultAllocator)
	defer payload.Release()
	header := payload.Meta()
	defer header.Release()
	return s.stream.Send(&flight.FlightData{DataHeader: header.Bytes()})
}

func (s sink) Send(batch loader.Batch) error {
	err := s.Await(func() error { return s.stream.SendMsg(batch) })
	if err == nil {
		s.Sent(batch.Rows, int64(len(batch.Body)))
	}
	return err
}
