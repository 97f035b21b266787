// Package errcode gives errors their gRPC codes, for the server, the Go client and the commands alike.
package errcode

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// Of returns the code that an error came with, or else that of its fault.Kind.
func Of(err error) codes.Code {
	if s, ok := status.FromError(err); ok {
		return s.Code()
	}
	for _, c := range []struct {
		err  error
		code codes.Code
	}{
		{context.Canceled, codes.Canceled},
		{context.DeadlineExceeded, codes.DeadlineExceeded},
		{fault.Canceled, codes.Aborted},
		{fault.Stopped, codes.Unavailable},
		{fault.Invalid, codes.InvalidArgument},
		{fault.DataChanged, codes.InvalidArgument},
		{fault.NotFound, codes.NotFound},
		{fault.Unauthenticated, codes.Unauthenticated},
		{fault.Denied, codes.PermissionDenied},
		{fault.NameTaken, codes.AlreadyExists},
		{fault.TooLarge, codes.ResourceExhausted},
		{fault.Busy, codes.ResourceExhausted},
		{fault.DiskFull, codes.ResourceExhausted},
		{fault.TooNew, codes.FailedPrecondition},
		{fault.Damaged, codes.DataLoss},
	} {
		if errors.Is(err, c.err) {
			return c.code
		}
	}
	return codes.Internal
}
