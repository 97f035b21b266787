package flight

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/stream"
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

func (s *service) requestOf(ctx context.Context, d *flight.FlightDescriptor) (protocol.Request, error) {
	if d.GetType() == flight.DescriptorCMD {
		request, err := protocol.ParseRequest(d.Cmd)
		s.chooseOrder(ctx, &request)
		return request, invalid("request", err)
	}
	if len(d.GetPath()) != 1 {
		return protocol.Request{}, fault.Invalid.Errorf("the descriptor's path has %d parts; give one: a dataset's name or id", len(d.GetPath()))
	}
	return storedOrder(d.Path[0]), nil
}

// chooseOrder fills in the order and its replicas. A caller that plans just its own shard may write its tickets by
// hand, as the clients of earlier releases do, so it gets a later order only by naming it.
func (s *service) chooseOrder(ctx context.Context, r *protocol.Request) {
	if r.LeavesOrderOpen() && header(ctx, protocol.OneShardHeader) != "true" {
		r.Order = protocol.LatestOrder
	}
	if r.Order > 1 && r.Replicas == 0 {
		r.Replicas = max(len(s.Replicas), 1)
	}
}

// ListFlights lists a dataset under each of its names, or under its id if it has none.
func (s *service) ListFlights(criteria *flight.Criteria, out flight.FlightService_ListFlightsServer) error {
	if len(criteria.GetExpression()) > 0 { // the whole list would pass for the matches
		return fault.Invalid.Errorf("ListFlights takes no criteria; leave them out, and choose among the results")
	}
	entries, err := s.Cache.List(out.Context())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		prepared, err := stream.Listed(entry.Summary)
		if err != nil {
			return err
		}
		info, err := s.flightInfo(out.Context(), pathOf(cmp.Or(entry.Name, string(entry.ID))), prepared, nil)
		if err != nil {
			return err
		}
		if err := out.Send(info); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) GetFlightInfo(ctx context.Context, d *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	request, err := s.requestOf(ctx, d)
	if err != nil {
		return nil, err
	}
	callOf(ctx).note("dataset", datasetsOf(request))
	prepared, err := s.loader.Plan(ctx, request)
	if err != nil {
		return nil, err
	}
	for _, source := range prepared.Sources {
		s.Cache.NoteOpened(ctx, source.ID)
	}
	return s.flightInfo(ctx, d, prepared, nil)
}

func (s *service) flightInfo(ctx context.Context, d *flight.FlightDescriptor, prepared *stream.Prepared, job *protocol.Job) (*flight.FlightInfo, error) {
	request, first, end := prepared.Request, 0, prepared.Request.Shards
	if header(ctx, protocol.OneShardHeader) == "true" {
		first, end = request.Shard, request.Shard+1
	}
	if (end-first)*(len(request.Ticket())+len(strings.Join(s.Replicas, " "))) > maxTicketBytes {
		return nil, fault.TooLarge.Errorf("the tickets of %d shards would take over %d MiB; ask for fewer columns or a shorter filter, or write each ticket by hand",
			request.Shards, maxTicketBytes>>20)
	}
	rows, err := prepared.Rows(ctx)
	if err != nil {
		return nil, err
	}
	about := prepared.Info()
	about.Job = job
	metadata, err := json.Marshal(about)
	info := &flight.FlightInfo{
		FlightDescriptor: d,
		Schema:           flight.SerializeSchema(prepared.Schema, memory.DefaultAllocator),
		TotalRecords:     rows,
		TotalBytes:       -1,
		AppMetadata:      metadata,
	}
	for request.Shard = first; request.Shard < end; request.Shard++ {
		info.Endpoint = append(info.Endpoint, &flight.FlightEndpoint{Ticket: &flight.Ticket{Ticket: request.Ticket()}, Location: rankReplicas(s.Replicas, request, prepared.ShardGroups())})
	}
	return info, err
}

func (s *service) GetSchema(ctx context.Context, d *flight.FlightDescriptor) (*flight.SchemaResult, error) {
	request, err := s.requestOf(ctx, d)
	if err != nil {
		return nil, err
	}
	served, err := s.loader.Schema(ctx, request)
	if err != nil {
		return nil, err
	}
	return &flight.SchemaResult{Schema: flight.SerializeSchema(served, memory.DefaultAllocator)}, nil
}
