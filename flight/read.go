package flight

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/internal/fault"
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
		info, err := flightInfo(pathOf(reference), plan, nil)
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
	plan, err := s.loader.Plan(ctx, request)
	if err != nil {
		return nil, err
	}
	return flightInfo(d, plan, nil)
}

func flightInfo(d *flight.FlightDescriptor, plan *loader.Plan, job *protocol.Job) (*flight.FlightInfo, error) {
	request := plan.Request
	if request.Shards*len(request.Ticket()) > maxTicketBytes {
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
		info.Endpoint = append(info.Endpoint, &flight.FlightEndpoint{Ticket: &flight.Ticket{Ticket: request.Ticket()}})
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
	if err = s.loader.Stream(stream.Context(), request, sink{stream}); errors.Is(err, fault.Outage) && !s.private {
		s.chronicle().Warn("a stream is cut off", "error", err)
		return fault.Stopped.Errorf("%w", err) // so that clients try to resume it
	}
	return err
}

// sink blocks while the client's flow-control window is full.
type sink struct {
	stream flight.FlightService_DoGetServer
}

func (s sink) Begin(plan *loader.Plan) error {
	payload := ipc.GetSchemaPayload(plan.Schema, memory.DefaultAllocator)
	defer payload.Release()
	header := payload.Meta()
	defer header.Release()
	return s.stream.Send(&flight.FlightData{DataHeader: header.Bytes()})
}

func (s sink) Send(batch loader.Batch) error { return s.stream.SendMsg(batch) }
