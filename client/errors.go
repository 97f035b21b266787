package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/internal/wire/errcode"
	"github.com/flightsrv/flightsrv/protocol"
)

// Test for these with errors.Is.
var (
	ErrInvalid     = errors.New("invalid request or source")
	ErrNotFound    = errors.New("no such dataset, source, column or job")
	ErrUnavailable = errors.New("the server does not answer, or is busy")
	ErrDenied      = errors.New("the token is refused, the source may not be read, or the cache not written")
	ErrNameTaken   = errors.New("another source holds the default name")
	ErrCanceled    = errors.New("the job was canceled")
	ErrDamaged     = errors.New("a file of the cache is damaged")
	ErrType        = errors.New("wrong element type")
	ErrNull        = errors.New("null value")
	ErrIndex       = errors.New("index out of range")
)

var errClosed = errors.New("the client is closed")

// errorf formats an error that matches kind, whose own words it leaves out.
func errorf(kind error, format string, args ...any) error {
	return fmt.Errorf("%w%.0w", fmt.Errorf(format, args...), kind)
}

// Error is a call's failure. Its Message names the cause and the remedy.
type Error struct {
	Code    codes.Code
	Message string
}

func (e *Error) Error() string { return display.Message(e.Message) }

// GRPCStatus lets status.Code read the error.
func (e *Error) GRPCStatus() *status.Status { return status.New(e.Code, e.Message) }

// Is matches the sentinel of the code, if it has one.
func (e *Error) Is(target error) bool {
	if isBusy(e) {
		return target == ErrUnavailable
	}
	return target == map[codes.Code]error{
		codes.InvalidArgument: ErrInvalid, codes.NotFound: ErrNotFound, codes.Unavailable: ErrUnavailable,
		codes.PermissionDenied: ErrDenied, codes.AlreadyExists: ErrNameTaken, codes.Aborted: ErrCanceled,
		codes.DataLoss: ErrDamaged, codes.Unauthenticated: ErrDenied,
	}[e.Code]
}

func isBusy(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Code == codes.ResourceExhausted && strings.HasPrefix(failure.Message, protocol.Busy)
}

// translate gives the error of a call its final form. One that is neither gRPC's nor of a
// kind, as from the caller's own reader, stays as it is.
func translate(ctx context.Context, err error) error {
	fromGRPC, ok := err.(interface{ GRPCStatus() *status.Status })
	switch deadline, hasDeadline := ctx.Deadline(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case hasDeadline && !time.Now().Before(deadline): // the server may notice first
		return context.DeadlineExceeded
	case ok:
		return &Error{fromGRPC.GRPCStatus().Code(), fromGRPC.GRPCStatus().Message()}
	case errors.As(err, new(fault.Kind)):
		return &Error{errcode.Of(err), err.Error()}
	}
	return err
}
