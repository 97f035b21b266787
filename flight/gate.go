package flight

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"regexp"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/internal/access"
)

const requestHeader = "x-request-id"

var requestID = regexp.MustCompile(`^[\w.:-]{1,64}$`)

// call is what is known of a call, for its line in the log.
type call struct {
	id, method, peer string
	caller           access.Caller
	needs            access.Role
	notes            []any
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// note adds keys and values to the call's line. They must hold no secret.
func (c *call) note(pairs ...any) { c.notes = append(c.notes, pairs...) }

// require may be called again once the message shows that the call needs more.
func (c *call) require(role access.Role, what string) error {
	c.needs = role
	return c.caller.May(role, what)
}

// callStream carries a call in its context.
type callStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s callStream) Context() context.Context { return s.ctx }

// gate registers services so that every call passes through it before any of its messages is read.
// gRPC would read a unary call's first, so those become streams, which is the same on the wire.
type gate struct {
	*service
	server *grpc.Server
	rule   func(method string) rule
}

// rule says who may make a call, and what it counts against.
type rule struct {
	role    access.Role
	slots   *slots
	request int64 // the most bytes of its one message; 0 for an upload
}

func (s *service) flightRules() func(string) rule {
	calls := newSlots(maxCalls, "calls", "add a replica")
	streams := newSlots(s.Limits.Streams, "streams", "add a replica or raise --max-streams")
	return func(method string) rule {
		switch method {
		case "DoGet":
			return rule{access.Read, streams, s.Limits.Request}
		case "DoPut", "DoExchange":
			return rule{access.Write, s.uploadSlots, 0}
		}
		return rule{access.Read, calls, s.Limits.Request}
	}
}

// healthRules ask for no token, which the probes of Kubernetes and of load balancers cannot send.
// Nor can anyone crowd out a probe's Check, which would get the server restarted.
func healthRules() func(string) rule {
	checks, watches := newSlots(math.MaxInt32, "health checks", "check less often"), newSlots(maxCalls, "health watches", "use Check")
	return func(method string) rule {
		if method == "Watch" {
			return rule{access.Anyone, watches, maxHealthRequest}
		}
		return rule{access.Anyone, checks, maxHealthRequest}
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
		if rule.role != access.Anyone {
			if c.caller, err = g.tokens.Identify(header(stream.Context(), "authorization")); err != nil {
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
			return handle(&uploadStream{ServerStream: stream, limit: g.Limits.Upload, count: g.metrics.received.Add})
		}
		return handle(requestStream{stream, rule.request})
	})
	g.record(stream.Context(), c, rule, time.Since(began), status.Convert(err))
	return err
}

func header(ctx context.Context, key string) string {
	return cmp.Or(metadata.ValueFromIncomingContext(ctx, key)...)
}

func newCall(ctx context.Context, method string) *call {
	c := &call{id: header(ctx, requestHeader), method: method}
	if !requestID.MatchString(c.id) {
		c.id = uuid.NewString()
	}
	if p, ok := peer.FromContext(ctx); ok {
		c.peer = p.Addr.String()
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok && len(info.State.PeerCertificates) > 0 {
			c.note("certificate", info.State.PeerCertificates[0].Subject.String())
		}
	}
	return c
}

func (s *service) record(ctx context.Context, c *call, rule rule, took time.Duration, outcome *status.Status) {
	code, level := outcome.Code(), slog.LevelInfo
	s.metrics.calls.WithLabelValues(c.method, code.String()).Inc()
	s.metrics.seconds.WithLabelValues(c.method).Observe(took.Seconds())
	switch code {
	case codes.Internal, codes.DataLoss:
		level = slog.LevelError
	case codes.Unauthenticated, codes.PermissionDenied, codes.ResourceExhausted, codes.Unavailable:
		level = slog.LevelWarn
	}
	if rule.role == access.Anyone {
		level = slog.LevelDebug
	}
	line := []any{"request", c.id, "method", c.method, "code", code.String(), "seconds", took.Round(time.Microsecond).Seconds(), "peer", c.peer}
	if c.caller.Name != "" {
		line = append(line, "caller", c.caller.Name)
	}
	if line = append(line, c.notes...); code != codes.OK {
		line = append(line, "error", outcome.Message())
	}
	s.chronicle().Log(ctx, level, "call", line...)
}

// loggedTLS tells of the callers who never reach the gate. They learn little themselves of why.
type loggedTLS struct {
	credentials.TransportCredentials
	log *slog.Logger
}

func (t loggedTLS) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secure, info, err := t.TransportCredentials.ServerHandshake(conn)
	if err != nil && !errors.Is(err, io.EOF) { // as after a probe of the port
		t.log.Warn("a TLS handshake fails", "peer", conn.RemoteAddr().String(), "error", err)
	}
	return secure, info, err
}
