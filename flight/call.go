package flight

import (
	"cmp"
	"context"
	"log/slog"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/internal/server/auth"
	"github.com/flightsrv/flightsrv/protocol"
)

const requestHeader = "x-request-id"

var requestID = regexp.MustCompile(`^[\w.:-]{1,64}$`)

// call is what is known of a call, for its line in the log.
type call struct {
	id, method, peer string
	refusal          error // why the connection's local user is not admitted
	wantsFailure     bool  // the client has asked for errors as JSON
	budget           *readBudget
	sendBuffer       *sendBuffer
	caller           auth.Caller
	needs            auth.Role
	notes            []any
	hasSentBatch     atomic.Bool
	isInOutage       bool // it has failed for a cause that the log reports once
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// note adds keys and values to the call's line. They must hold no secret.
func (c *call) note(pairs ...any) { c.notes = append(c.notes, pairs...) }

// require checks the caller's role. It is called again if the call's message needs a higher one.
func (c *call) require(role auth.Role, what string) error {
	c.needs = role
	return c.caller.Authorize(role, what)
}

// callStream carries a call in its context.
type callStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s callStream) Context() context.Context { return s.ctx }

func header(ctx context.Context, key string) string {
	return cmp.Or(metadata.ValueFromIncomingContext(ctx, key)...)
}

func newCall(ctx context.Context, method string) *call {
	c := &call{id: header(ctx, requestHeader), method: method, wantsFailure: header(ctx, protocol.FailureHeader) == "true"}
	if !requestID.MatchString(c.id) {
		c.id = uuid.NewString()
	}
	if p, ok := peer.FromContext(ctx); ok {
		c.peer, c.refusal = p.Addr.String(), auth.Refusal(p.LocalAddr)
		connection := p.AuthInfo.(connectionInfo)
		c.budget, c.sendBuffer = connection.budget, connection.sendBuffer
		if info, ok := connection.AuthInfo.(credentials.TLSInfo); ok && len(info.State.PeerCertificates) > 0 {
			c.note("certificate", info.State.PeerCertificates[0].Subject.String())
		}
	}
	return c
}

// logCall writes the line of a call that has ended, and counts it in the metrics.
func (s *service) logCall(ctx context.Context, c *call, rule rule, took time.Duration, outcome *status.Status) {
	code, level := outcome.Code(), slog.LevelInfo
	s.metrics.calls.WithLabelValues(c.method, code.String()).Inc()
	s.metrics.seconds.WithLabelValues(c.method).Observe(took.Seconds())
	switch code {
	case codes.Internal, codes.DataLoss:
		level = slog.LevelError
	case codes.Unauthenticated, codes.PermissionDenied, codes.ResourceExhausted, codes.Unavailable:
		level = slog.LevelWarn
	}
	if rule.role == auth.Anyone || c.isInOutage {
		level = slog.LevelDebug
	}
	line := []any{"request", c.id, "method", c.method, "code", code.String(), "seconds", took.Round(time.Microsecond).Seconds(), "peer", c.peer}
	if c.caller.Name != "" {
		line = append(line, "caller", c.caller.Name)
	}
	if line = append(line, c.notes...); code != codes.OK {
		line = append(line, "error", outcome.Message())
	}
	s.activityLog().Log(ctx, level, "call", line...)
}
