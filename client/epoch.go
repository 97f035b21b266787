package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/wire/shm"
	"github.com/flightsrv/flightsrv/internal/wire/validate"
	"github.com/flightsrv/flightsrv/protocol"
)

// Plan is what a request will give.
type Plan struct {
	Request Request // pinned to the dataset's id, with every default spelled out
	Schema  *arrow.Schema
	Steps   int64 // batches in each shard
	Rows    int64 // in all shards together

	StepsVary bool // other epochs may have a few steps more or fewer

	preferred []*replica // for this shard
}

var errNotJSON = fault.Invalid.Errorf("a weight, a fraction or a gap of the request is NaN or infinite; give a finite number")

// Plan checks a request, and returns its schema and size. The Plan's Request names the dataset by its
// id, so use it for every epoch of a run: it gives the same rows even if the name moves. It also has the
// order, which is the latest unless r names one, resumes or is an earlier Plan's Request, and the number of replicas that the run deals for.
//
// From then on the client holds the datasets, so that no other process can delete or evict them,
// until Release, its own Remove, or Close. Batches and Rows take that hold too.
func (c *Client) Plan(ctx context.Context, r Request) (Plan, error) {
	return c.planRun(ctx, withOrder(r))
}

func (c *Client) plan(ctx context.Context, r Request) (p Plan, err error) {
	ticket := r.Ticket()
	if ticket == nil {
		return p, errNotJSON
	}
	var info *flight.FlightInfo
	var planner *replica
	oneShard := metadata.AppendToOutgoingContext(ctx, protocol.OneShardHeader, "true")
	err = c.retry(ctx, func(server *replica) (_ bool, err error) {
		planner = server
		info, err = server.GetFlightInfo(oneShard, &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: ticket})
		return false, err
	})
	if err != nil {
		return p, err
	}
	if len(info.Endpoint) != 1 {
		return p, fmt.Errorf("the server gave %d tickets for one shard; check that it is flightsrv, and that no proxy drops headers", len(info.Endpoint))
	}
	var about protocol.InfoMetadata
	p.Schema, err = flight.DeserializeSchema(info.Schema, memory.DefaultAllocator)
	err = errors.Join(err, json.Unmarshal(info.AppMetadata, &about), json.Unmarshal(info.Endpoint[0].GetTicket().GetTicket(), &p.Request))
	p.Steps, p.StepsVary, p.Rows = about.Steps, about.StepsVary, info.TotalRecords
	for _, location := range info.Endpoint[0].Location {
		p.preferred = append(p.preferred, c.replicas.learn(planner, []string{location.GetUri()})...)
	}
	if err != nil {
		return p, err
	}
	return p, c.hold(ctx, p.Request)
}

// Batches ranges over one shard of an epoch. An error is the last thing that it yields.
//
// It reads from the replica that the server names for the shard. If the connection breaks or that
// one stops, it goes on with the next batch, there or on another, and of the same dataset even if
// the name has moved. Leaving the loop ends the stream.
func (c *Client) Batches(ctx context.Context, r Request) iter.Seq2[*Batch, error] {
	return c.batches(ctx, r, c.leftover != nil)
}

func (c *Client) batches(ctx context.Context, r Request, sharedMemory bool) iter.Seq2[*Batch, error] {
	ticket := withOrder(r).Ticket() // a deep copy: the loop's body may overwrite what r.Resume points at
	return func(yield func(*Batch, error) bool) {
		w := &waiting{client: c}
		s := &shard{client: c, sharedMemory: sharedMemory, yield: func(b *Batch, err error) bool {
			w.end()
			return yield(b, err)
		}}
		err := s.prepare(ctx, ticket)
		if err == nil {
			err = w.retry(ctx, s.preferred, func(server *replica) (bool, error) { return s.read(ctx, server) })
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// shard is one range over Batches.
type shard struct {
	client    *Client
	rest      Request // asks for the batches that have not been yielded
	yield     func(*Batch, error) bool
	preferred []*replica
	bodies    bodies
	yielded   int

	sharedMemory bool // it is offered until it fails
}

// prepare finds the shard's preferred replicas. It also fixes the batch size, the replicas and the datasets that have
// classes, since a retry on another server must count the same batches.
func (s *shard) prepare(ctx context.Context, ticket []byte) error {
	if ticket == nil {
		return errNotJSON
	} else if err := json.Unmarshal(ticket, &s.rest); err != nil {
		return err
	}
	if !s.client.replicated && !needsReplicas(s.rest) && s.rest.Transforms == nil && (s.rest.BatchSize != 0 || s.rest.MaxTokens != nil) {
		return nil
	}
	probe := s.rest
	probe.Batches = Batches{Count: new(int64(0))}
	plan, err := s.client.Plan(ctx, probe)
	s.rest.BatchSize, s.rest.Transforms, s.preferred = plan.Request.BatchSize, plan.Request.Transforms, plan.preferred
	s.rest.Replicas = plan.Request.Replicas
	return err
}

// nextStep is the number that the first batch of rest has.
func (s *shard) nextStep() int64 {
	if s.rest.Resume == nil {
		return s.rest.Batches.Start
	}
	return s.rest.Resume.Step + s.rest.Batches.Start
}

// read yields the batches that one server sends.
func (s *shard) read(ctx context.Context, server *replica) (progressed bool, err error) {
	if s.sharedMemory {
		if progressed, err = s.readShared(ctx, server); !errors.Is(err, errNotShared) {
			return progressed, err
		}
		s.sharedMemory = false
	}
	more, err := s.get(ctx, server, nil)
	return progressed || more, err
}

func (s *shard) readShared(ctx context.Context, server *replica) (progressed bool, _ error) {
	listener, err := shm.Listen()
	if err != nil {
		return false, errNotShared
	}
	defer listener.Close()
	return s.get(ctx, server, listener)
}

// get makes one DoGet. It offers shared memory unless listener is nil.
func (s *shard) get(ctx context.Context, server *replica, listener *shm.Listener) (progressed bool, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := server.DoGet(offerMemory(ctx, listener), &flight.Ticket{Ticket: s.rest.Ticket()}, grpc.ForceCodecV2(newCodec()))
	if err != nil {
		return false, err
	}
	in := &messages{next: func() received { return receive(stream, &s.bodies) }}
	defer in.Release()
	reader, err := ipc.NewReaderFromMessageReader(in, ipc.WithAllocator(&validate.Allocator{}))
	if err != nil {
		return false, in.cause(err)
	}
	defer reader.Release()
	pinned, _ := reader.Schema().Metadata().GetValue(protocol.DatasetKey)
	ids := strings.Split(pinned, ",")
	if len(ids) != len(s.rest.Sources()) {
		return false, errors.New("the stream does not tell its datasets; check that the server is flightsrv")
	}
	s.rest = s.rest.Pin(ids)
	s.client.noteResume(s.rest)
	if err := s.client.hold(ctx, s.rest); err != nil {
		return false, err
	}
	if listener != nil {
		receiver, err := listener.Accept(reader.Schema().NumFields(), s.client.leftover)
		if err != nil {
			return false, errNotShared
		} else if receiver != nil {
			defer receiver.Close()
			in.next = newSharedMessages(receiver, &s.bodies, in.next).next
		}
	}
	return s.yieldAll(ctx, reader, in)
}

func (s *shard) yieldAll(ctx context.Context, reader *ipc.Reader, in *messages) (progressed bool, _ error) {
	for ctx.Err() == nil && reader.Next() {
		var about protocol.BatchMetadata
		if err := json.Unmarshal(in.metadata, &about); err != nil {
			return progressed, fmt.Errorf("a batch has no step and resume point: %w", err)
		}
		if about.Step != s.nextStep() {
			return progressed, fmt.Errorf("step %d came where step %d was due; check that the server is flightsrv", about.Step, s.nextStep())
		}
		if s.yielded++; s.yielded == confirmAfter+1 {
			if err := s.client.confirmReplicas(ctx, s.rest); err != nil {
				return progressed, err
			}
		}
		batch := &Batch{RecordBatch: reader.RecordBatch(), Step: about.Step, Resume: about.Resume}
		batch.Retain()
		s.rest.Batches, progressed = after(s.rest.Batches), true
		if !s.yield(batch, nil) {
			return true, nil
		}
	}
	if ctx.Err() != nil {
		return progressed, ctx.Err()
	}
	return progressed, in.cause(reader.Err())
}

// after drops the first batch of a selection. Unlike a new resume point, that leaves the others
// exactly as they were, whatever the stride and the remainder.
func after(b Batches) Batches {
	b.Start += min(max(b.Stride, 1), math.MaxInt64-b.Start)
	if b.Count != nil {
		b.Count = new(*b.Count - 1)
	}
	return b
}
