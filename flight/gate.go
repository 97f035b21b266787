package flight

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/internal/server/auth"
)

// gate registers services so that every call passes through it before any of its messages is read.
// gRPC would read a unary call's first, so those become streams, which is the same on the wire.
type gate struct {
	*service
	server *grpc.Server
	rule   func(method string) rule
}

// rule says who may make a call, and what it counts against.
type rule struct {
	role    auth.Role
	slots   *slots
	request int64 // the most bytes of its one message; 0 for an upload
}

func (s *service) flightRules() func(string) rule {
	calls := newSlots(maxCalls, "calls", "add a replica")
	streams := newSlots(s.Limits.Streams, "streams", "add a replica or raise --max-streams")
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
// Nor can anyone crowd out a probe's Check, which would get the server restarted.
func healthRules() func(string) rule {
	checks, watches := newSlots(math.MaxInt32, "health checks", "check less often"), newSlots(maxCalls, "health watches", "use Check")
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
		desc.Streams[i].Handler = func(srv any, stream grpc.ServerStream) error {
			return g.pass(d.StreamName, stream, func(stream grpc.ServerStream) error { return d.Handler(srv, stream) })
		}
	}
	g.server.RegisterService(&desc, implementation)
}

func (g gate) pass(method string, stream grpc.ServerStream, handle func(grpc.ServerStream) error) error {
	began, rule, c := time.Now(), g.rule(method), newCall(stream.Context(), method)
	_ = stream.SetHeader(metadata.Pairs(requestHeader, c.id)) // none has been sent yet
	stream = callStream{stream, context.WithValue(stream.Context(), callKey{}, c)}
	err := g.guard(c, func() (err error) {
		if rule.role != auth.Anyone {
			if c.refusal != nil {
				return c.refusal
			} else if c.caller, err = g.tokens.Identify(header(stream.Context(), "authorization")); err != nil {
				return err
			}
		}
		if err := c.require(rule.role, "an upload"); err != nil {
			return err
		} else if err := rule.slots.take(); err != nil {
			return err
		}
		defer rule.slots.release()
		if rule.request == 0 {
			return handle(&uploadStream{ServerStream: stream, limit: g.Limits.UploadBytes, count: g.metrics.received.Add})
		}
		return handle(requestStream{stream, rule.request})
	})
	g.record(stream.Context(), c, rule, time.Since(began), status.Convert(err))
	return err
}

// Handshake is for stock clients that log in with a password, and then send what it gives them.
// The gate has checked that password as a token, as it will at each later call.
func (s *service) Handshake(stream flight.FlightService_HandshakeServer) error {
	_, _ = stream.Recv() // nothing in it counts, but C++ clients fail if the call ends before they have ended their side
	return stream.SetHeader(metadata.Pairs("authorization", s.tokens.Bearer(header(stream.Context(), "authorization"))))
}
