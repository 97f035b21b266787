package flight

import (
	"errors"
	"runtime/debug"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/server/auth"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/internal/wire/errcode"
	"github.com/flightsrv/flightsrv/protocol"
)

// maxMessage keeps an error within the 8 KiB of metadata that clients accept, even if every
// byte is percent-encoded.
const maxMessage = 2000

// explainSystem gives a kind and a remedy to what the file system refuses.
func explainSystem(err error) error {
	switch _, isSorted := errors.AsType[fault.Kind](err); {
	case errors.Is(err, fault.DiskFull), errors.Is(err, fault.Denied):
	case fault.IsDiskFull(err):
		return fault.DiskFull.Errorf("the disk is full (%v); make room, as with flightsrv gc --max-size, and try again", err)
	case fault.IsDenied(err) && !isSorted:
		return fault.Denied.Errorf("this process may not do that to the cache (%v); use one that it can write to, or ask its owner for access, since a new cache is private", err)
	}
	return err
}

// guard runs a call, gives its error a gRPC code, and keeps a panic from ending the server.
func (s *service) guard(c *call, run func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			s.Log.Error("a call panicked", "request", c.id, "method", c.method, "panic", p, "stack", string(debug.Stack()))
			err = status.Errorf(codes.Internal, "a bug in flightsrv; the server's log has the details under %s", c.id)
		}
	}()
	err = run()
	if _, fromGRPC := err.(interface{ GRPCStatus() *status.Status }); fromGRPC || err == nil {
		return err
	}
	err = explainSystem(err)
	code, message := errcode.Of(err), err.Error()
	if errors.Is(err, fault.Busy) {
		message = protocol.Busy + " " + message
	}
	if errors.Is(err, fault.Outage) && c.needs == auth.Read && !s.private {
		code = codes.Unavailable // so that clients try again, here or on a replica
	}
	if len(message) > maxMessage && code == codes.Internal { // it may hold a stack
		c.note("details", message)
	}
	return status.Error(code, fitted(message))
}

// fitted cuts a long message in the middle, since its remedy comes last. It also makes it printable,
// because stock clients show it as it is.
func fitted(message string) string {
	if message = display.Message(message); len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage*3/4]+" … "+message[len(message)-maxMessage/4:], "")
}

func invalid(what string, err error) error {
	if err == nil {
		return nil
	}
	return fault.Invalid.Errorf("%s: %w", what, err)
}
