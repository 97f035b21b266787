package flight

import (
	"context"
	"errors"
	"runtime/debug"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// maxMessage keeps an error within the 8 KiB of metadata that clients accept, even if every
// byte is percent-encoded.
const maxMessage = 2000

func codeOf(err error) codes.Code {
	for _, c := range []struct {
		err  error
		code codes.Code
	}{
		{context.Canceled, codes.Canceled},
		{context.DeadlineExceeded, codes.DeadlineExceeded},
		{fault.Canceled, codes.Aborted},
		{fault.Stopped, codes.Unavailable},
		{fault.Invalid, codes.InvalidArgument},
		{fault.NotFound, codes.NotFound},
		{fault.Denied, codes.PermissionDenied},
		{fault.Taken, codes.AlreadyExists},
		{fault.TooLarge, codes.ResourceExhausted},
		{fault.Full, codes.ResourceExhausted},
		{fault.TooNew, codes.FailedPrecondition},
		{fault.Damaged, codes.DataLoss},
	} {
		if errors.Is(err, c.err) {
			return c.code
		}
	}
	return codes.Internal
}

// explainSystem gives a kind and a remedy to what the file system refuses.
func explainSystem(err error) error {
	switch _, isSorted := errors.AsType[fault.Kind](err); {
	case errors.Is(err, fault.Full), errors.Is(err, fault.Denied):
	case fault.IsFull(err):
		return fault.Full.Errorf("the disk is full (%v); make room, as with flightsrv gc --max-size, and try again", err)
	case fault.IsRefusal(err) && !isSorted:
		return fault.Denied.Errorf("this process may not do that to the cache (%v); use one that it can write to", err)
	}
	return err
}

// guard runs a call, gives its error a gRPC code, and keeps a panic from ending the server.
func (s *service) guard(method string, call func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			request := uuid.NewString()
			s.Log.Error("a call panicked", "method", method, "request", request, "panic", p, "stack", string(debug.Stack()))
			err = status.Errorf(codes.Internal, "a bug in flightsrv; the server's log has the details under %s", request)
		}
	}()
	err = call()
	if _, fromGRPC := err.(interface{ GRPCStatus() *status.Status }); fromGRPC || err == nil {
		return err
	}
	err = explainSystem(err)
	code, message := codeOf(err), err.Error()
	if code == codes.Internal || code == codes.DataLoss {
		s.chronicle().Error("a call failed", "method", method, "error", err)
	}
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "…"
	}
	return status.Error(code, message)
}

func invalid(what string, err error) error {
	if err == nil {
		return nil
	}
	return fault.Invalid.Errorf("%s: %w", what, err)
}
