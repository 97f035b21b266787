package flight

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/server/auth"
)

// gate registers services so that each call is authorised and counted before any of its messages is read.
// gRPC reads a unary call's message first, so those are registered as streams, which is the same on the wire.
type gate struct {
	*service
	server *grpc.Server
	rule   func(method string) rule
}

// rule says who may make a call, and what it counts against.
type rule struct {
	role         auth.Role
	slots        *slots
	requestBytes int64 // the limit of its one message; 0 for an upload
}

func (s *service) flightRules() func(string) rule {
	calls := newSlots(maxCalls, "calls", fault.Textf("add a replica"))
	streams := newSlots(s.Limits.Streams, "streams", fault.Textf("add a replica or raise %s", fault.Setting("max_streams")))
	return func(method string) rule {
		switch method {
		case "DoGet":
			return rule{auth.Read, streams, s.Limits.RequestBytes}
		case "DoPut", "DoExchange":
			return rule{auth.Write, s.uploadSlots, 0}
		}
		return rule{auth.Read, calls, s.Limits.RequestBytes}
	}
}

// healthRules ask for no token, which the probes of Kubernetes and of load balancers cannot send.
// Checks have no limit either, since a refused probe would get the server restarted.
func healthRules() func(string) rule {
	checks, watches := newSlots(math.MaxInt32, "health checks", fault.Textf("check less often")), newSlots(maxCalls, "health watches", fault.Textf("use Check"))
	return func(method string) rule {
		if method == "Watch" {
			return rule{auth.Anyone, watches, maxHealthRequest}
		}
		return rule{auth.Anyone, checks, maxHealthRequest}
	}
}

func (g gate) RegisterService(original *grpc.ServiceDesc, implementation any) {
	desc := *original
	desc.Methods, desc.Streams = nil, slices.Clone(original.Streams)
	for _, m := range original.Methods {
		desc.Streams = append(desc.Streams, grpc.StreamDesc{StreamName: m.MethodName, Handler: func(srv any, stream grpc.ServerStream) error {
			reply, err := m.Handler(srv, stream.Context(), stream.RecvMsg, nil)
			if err != nil {
				return err
			}
			return stream.SendMsg(reply)
		}})
	}
	for i, d := range desc.Streams {
		desc.Streams[i].ClientStreams = true // or else gRPC would also wait for the client to end its side
		desc.Streams[i].Handler = func(srv any, stream grpc.ServerStream) error {
			return g.serve(d.StreamName, stream, func(stream grpc.ServerStream) error { return d.Handler(srv, stream) })
		}
	}
	g.server.RegisterService(&desc, implementation)
}

// serve admits a call, runs it and logs it.
func (g gate) serve(method string, stream grpc.ServerStream, handle func(grpc.ServerStream) error) error {
	began, rule, c := time.Now(), g.rule(method), newCall(stream.Context(), method)
	_ = stream.SetHeader(metadata.Pairs(requestHeader, c.id)) // none has been sent yet
	ctx := outage.WithPatience(stream.Context(), g.patienceFor(stream.Context(), c))
	stream = callStream{stream, context.WithValue(ctx, callKey{}, c)}
	outcome, err := g.statusOf(c, g.recoverPanic(c, func() error {
		if err := g.authorize(stream.Context(), c, rule.role); err != nil {
			return err
		} else if err := rule.slots.take(); err != nil {
			return err
		}
		defer rule.slots.release()
		if rule.requestBytes > 0 {
			return handle(requestStream{stream, rule.requestBytes, c.budget})
		}
		c.budget.addUploads(1)
		defer c.budget.addUploads(-1)
		return handle(&uploadStream{ServerStream: stream, limit: g.Limits.UploadBytes, count: g.metrics.received.Add})
	}))
	g.logCall(stream.Context(), c, rule, time.Since(began), outcome)
	return err
}

func (g gate) authorize(ctx context.Context, c *call, role auth.Role) (err error) {
	if role != auth.Anyone {
		if c.refusal != nil {
			return c.refusal
		} else if c.caller, err = g.tokens.Identify(header(ctx, "authorization")); err != nil {
			return err
		}
	}
	return c.require(role, "an upload")
}

// Handshake is for stock clients that log in with a password, and then send what it gives them.
// The gate has checked that password as a token, as it will at each later call.
func (s *service) Handshake(stream flight.FlightService_HandshakeServer) error {
	_, _ = stream.Recv() // the message is not needed, but C++ clients fail if the call ends before they have sent it
	return stream.SetHeader(metadata.Pairs("authorization", s.tokens.Bearer(header(stream.Context(), "authorization"))))
}
