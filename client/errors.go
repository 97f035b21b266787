package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/internal/wire/failure"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema/tensor"
)

// Test for these with errors.Is.
var (
	ErrInvalid     error = fault.Invalid   // a bad request or source
	ErrNotFound    error = fault.NotFound  // no such dataset, source, column or job
	ErrUnavailable error = fault.Stopped   // the server does not answer, is busy, or lacks its store
	ErrDenied      error = fault.Denied    // the token is refused, the source may not be read, or the cache not written
	ErrNameTaken   error = fault.NameTaken // another source holds the default name
	ErrCanceled    error = fault.Canceled  // the job was canceled
	ErrDamaged     error = fault.Damaged   // a file of the cache is damaged
	ErrDiskFull    error = fault.DiskFull  // the disk of the cache, or of its copies, is full

	ErrType  = tensor.ErrType
	ErrNull  = tensor.ErrNull
	ErrIndex = tensor.ErrIndex
)

var errClosed = errors.New("the client is closed")

// Error is a call's failure.
type Error struct {
	Code    codes.Code
	Message string // the cause and the remedy, with options spelled as this package's fields
	Reason  string // a finer class than Code, such as "disk_full" or "busy"; empty if gRPC itself failed
	Option  string // the JSON key of the option that is concerned, if any
	Retry   bool   // the same call may succeed later

	text protocol.Text
}

func newError(code codes.Code, f protocol.Failure) *Error {
	message := f.Text.Spell(spell)
	if f.Reason == string(fault.Busy) {
		message = protocol.Busy + " " + message
	}
	return &Error{code, message, f.Reason, f.Option, f.Retry, f.Text}
}

func localError(err error) *Error { return newError(failure.Of(err, nil)) }

func (e *Error) Error() string { return display.Message(e.Message) }

// Text returns the message with its options as data, for a program that spells them in its own way.
func (e *Error) Text() protocol.Text { return e.text }

// Failure returns the error as the protocol has it.
func (e *Error) Failure() protocol.Failure {
	return protocol.Failure{Code: e.Code.String(), Reason: e.Reason, Option: e.Option, Retry: e.Retry, Text: e.text}
}

// GRPCStatus lets status.Code read the error.
func (e *Error) GRPCStatus() *status.Status { return status.New(e.Code, e.Message) }

// Is matches the sentinel of the reason or of the code, if there is one.
func (e *Error) Is(target error) bool {
	switch {
	case e.Retry:
		return target == ErrUnavailable || (target == ErrDiskFull && e.Reason == string(fault.DiskFull))
	case e.Reason == string(fault.DiskFull):
		return target == ErrDiskFull
	}
	return target == map[codes.Code]error{
		codes.InvalidArgument: ErrInvalid, codes.NotFound: ErrNotFound, codes.Unavailable: ErrUnavailable,
		codes.PermissionDenied: ErrDenied, codes.AlreadyExists: ErrNameTaken, codes.Aborted: ErrCanceled,
		codes.DataLoss: ErrDamaged, codes.Unauthenticated: ErrDenied,
	}[e.Code]
}

// spell words an option as the field that sets it, as in Quote: "none".
func spell(span protocol.Span) string {
	if span.Option == "tls_ca" || span.Option == "client_cert" {
		return "WithTLS"
	}
	for _, t := range []reflect.Type{reflect.TypeFor[protocol.Warm](), reflect.TypeFor[Request]()} {
		for _, field := range reflect.VisibleFields(t) {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key == span.Option {
				return field.Name + goValue(field.Type, span.Value)
			}
		}
	}
	return span.Text
}

// goValue returns a colon and a literal of type t, or "" if there is no value.
func goValue(t reflect.Type, value any) string {
	data, _ := json.Marshal(value) // it has come from JSON
	parsed := reflect.New(t)
	if value == nil || json.Unmarshal(data, parsed.Interface()) != nil {
		return ""
	} else if t.Kind() == reflect.Pointer {
		return fmt.Sprintf(": new(%#v)", parsed.Elem().Elem())
	}
	return fmt.Sprintf(": %#v", parsed.Elem())
}

func isBusy(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Reason == string(fault.Busy)
}

// translate turns gRPC's errors and ours into an *Error. Any other, such as one from the caller's own
// reader, stays as it is.
func translate(ctx context.Context, err error) error {
	_, isTranslated := err.(*Error) //nolint:errorlint // a wrapper's words would be lost
	fromGRPC, ok := err.(interface{ GRPCStatus() *status.Status })
	switch deadline, hasDeadline := ctx.Deadline(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case hasDeadline && !time.Now().Before(deadline): // the server may notice first
		return context.DeadlineExceeded
	case isTranslated:
		return err
	case ok:
		return newError(fromGRPC.GRPCStatus().Code(), failure.Decode(fromGRPC.GRPCStatus()))
	case errors.As(err, new(fault.Kind)):
		return localError(err)
	}
	return err
}
