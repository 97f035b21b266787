// Package failure turns an error into a protocol.Failure, and carries that in a gRPC status.
package failure

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

// Clients accept 8 KiB of metadata, and gRPC may percent-encode every byte of a message.
const (
	maxMessage = 2000
	maxJSON    = 2500
)

// classify returns an error's code and its kind. If it has several kinds, the first of this list counts.
func classify(err error) (codes.Code, fault.Kind) {
	for _, c := range []struct {
		err  error
		code codes.Code
	}{
		{context.Canceled, codes.Canceled},
		{context.DeadlineExceeded, codes.DeadlineExceeded},
		{fault.Canceled, codes.Aborted},
		{fault.Stopped, codes.Unavailable},
		{fault.DiskFull, codes.ResourceExhausted},
		{fault.Invalid, codes.InvalidArgument},
		{fault.DataChanged, codes.InvalidArgument},
		{fault.NotFound, codes.NotFound},
		{fault.Unauthenticated, codes.Unauthenticated},
		{fault.Denied, codes.PermissionDenied},
		{fault.NameTaken, codes.AlreadyExists},
		{fault.Busy, codes.ResourceExhausted},
		{fault.TooLarge, codes.ResourceExhausted},
		{fault.TooNew, codes.FailedPrecondition},
		{fault.Damaged, codes.DataLoss},
		{fault.Outage, codes.Internal},
	} {
		if errors.Is(err, c.err) {
			kind, _ := c.err.(fault.Kind) //nolint:errorlint // it is an entry of the list
			return c.code, kind
		}
	}
	if s, ok := status.FromError(err); ok {
		return s.Code(), ""
	}
	return codes.Internal, ""
}

// Of describes an error. If it came from a server, it keeps the code and the reason that it came with.
// spellSetting may be nil.
func Of(err error, spellSetting protocol.Spelling) (codes.Code, protocol.Failure) {
	code, kind := classify(err)
	f := protocol.Failure{Reason: string(kind), Retry: code == codes.Unavailable || kind == fault.Busy, Text: fault.SpellSettings(fault.TextOf(err), spellSetting)}
	if received := (interface{ Failure() protocol.Failure })(nil); errors.As(err, &received) {
		code, f.Reason, f.Retry = status.Code(err), received.Failure().Reason, received.Failure().Retry
	}
	if i := slices.IndexFunc(f.Text, func(s protocol.Span) bool { return s.Option != "" }); i >= 0 {
		f.Option = f.Text[i].Option
	}
	f.Code = code.String()
	return code, f
}

// Message is the status message for a stock client, which shows it as it is.
func Message(f protocol.Failure) string {
	message := display.Message(f.Text.String())
	if f.Reason == string(fault.Busy) {
		message = protocol.Busy + " " + message
	}
	return shorten(message, maxMessage)
}

// Encode is the status message for a client that has sent protocol.FailureHeader. If the text is too
// long, it shortens each span. If that is not enough, it merges the spans into one.
func Encode(f protocol.Failure) string {
	f.Text = slices.Clone(f.Text)
	for limit := maxMessage; len(marshal(f)) > maxJSON; limit /= 2 {
		if limit < maxMessage/8 {
			f.Option, f.Text = shorten(f.Option, 40), protocol.Text{{Text: shorten(display.Message(f.Text.String()), maxMessage/2)}}
			break
		}
		for i := range f.Text {
			f.Text[i].Text = shorten(f.Text[i].Text, limit)
		}
	}
	return marshal(f)
}

func marshal(f protocol.Failure) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(f) // its values have come from JSON
	return strings.TrimSpace(out.String())
}

// shorten cuts a long message in the middle, since its remedy comes last.
func shorten(message string, limit int) string {
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit*3/4]+" … "+message[len(message)-limit/4:], "")
}

// gRPC calls these internal or unknown errors. They come from a link that is cut, or a proxy that has lost its server.
var broken = regexp.MustCompile(`RST_STREAM|^unexpected EOF$|without sending trailers|unexpected HTTP status code received from server: (404|5\d\d)`)

// Decode reads a status. If gRPC itself or a proxy has made it, the Failure has no Reason.
func Decode(s *status.Status) (f protocol.Failure) {
	if json.Unmarshal([]byte(s.Message()), &f) == nil && f.Code != "" {
		return f
	}
	return protocol.Failure{Code: s.Code().String(), Retry: s.Code() == codes.Unavailable || broken.MatchString(s.Message()), Text: protocol.Text{{Text: s.Message()}}}
}
