package flight

import (
	"errors"
	"runtime/debug"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/server/auth"
	"github.com/flightsrv/flightsrv/internal/wire/failure"
	"github.com/flightsrv/flightsrv/protocol"
)

// explainDiskError gives a kind and a remedy to a full disk, and to a write that the file system refuses.
func explainDiskError(err error) error {
	switch _, hasKind := errors.AsType[fault.Kind](err); {
	case errors.Is(err, fault.DiskFull), errors.Is(err, fault.Denied):
	case fault.IsDiskFull(err):
		return fault.DiskFull.Errorf("the disk is full (%v); make room, as with %s %s, and try again", err, fault.Action(protocol.GCAction), fault.Setting("max_size"))
	case fault.IsDenied(err) && !hasKind:
		return fault.Denied.Errorf("this process may not do that to the cache (%v); use one that it can write to, or ask its owner for access, since a new cache is private", err)
	}
	return err
}

// recoverPanic runs a call, and keeps a panic from ending the server.
func (s *service) recoverPanic(c *call, run func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			s.Log.Error("a call panicked", "request", c.id, "method", c.method, "panic", p, "stack", string(debug.Stack()))
			err = status.Errorf(codes.Internal, "a bug in flightsrv; the server's log has the details under %s", c.id)
		}
	}()
	return run()
}

// statusOf returns how a call ends: for the log, and for the client.
func (s *service) statusOf(c *call, err error) (logged *status.Status, sent error) {
	if _, fromGRPC := err.(interface{ GRPCStatus() *status.Status }); fromGRPC || err == nil {
		if status.Code(err) == codes.Unavailable { // the caller has hung up, and a send noticed that before the context did
			return status.New(codes.Canceled, status.Convert(err).Message()), err
		}
		return status.Convert(err), err
	}
	code, f := failure.Of(explainDiskError(err), s.SpellSetting)
	c.isInOutage = outage.IsTemporary(err)
	if mayPass := c.isInOutage || (errors.Is(err, fault.Outage) && c.needs == auth.Read); mayPass && !s.private { // so that clients try again, here or on a replica
		code, f.Code, f.Retry = codes.Unavailable, codes.Unavailable.String(), true
	}
	logged = status.New(code, failure.Message(f))
	if whole := f.Text.String(); code == codes.Internal && whole != logged.Message() { // it may hold a stack
		c.note("details", whole)
	}
	if c.wantsFailure {
		return logged, status.Error(code, failure.Encode(f))
	}
	return logged, logged.Err()
}

func invalid(what string, err error) error {
	if err == nil {
		return nil
	}
	return fault.Invalid.Errorf("%s: %w", what, err)
}
