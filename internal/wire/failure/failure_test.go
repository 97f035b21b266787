package failure_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/wire/failure"
	"github.com/flightsrv/flightsrv/protocol"
)

func TestAnErrorCrossesTheWireAsData(t *testing.T) {
	_, badShards := protocol.ParseRequest([]byte(`{"dataset": "d", "shards": 0}`))
	for _, c := range []struct {
		err            error
		code           codes.Code
		reason, option string
		retry          bool
	}{
		{errors.New("the server is busy: x509: --quote"), codes.Internal, "", "", false},
		{fmt.Errorf("a: %w", context.Canceled), codes.Canceled, "", "", false},
		{fault.Invalid.Errorf("pass %s or %s", fault.Option("quote", "none"), fault.Option("skip", 1)), codes.InvalidArgument, "invalid", "quote", false},
		{fault.Invalid.Errorf("request: %w", badShards), codes.InvalidArgument, "invalid", "shards", false},
		{fault.Busy.Errorf("raise %s", fault.Setting("memory")), codes.ResourceExhausted, "busy", "", true},
		{fault.TooLarge.Errorf("too large"), codes.ResourceExhausted, "too_large", "", false},
		{fault.Invalid.Errorf("source: %w", fault.DiskFull.Errorf("full")), codes.ResourceExhausted, "disk_full", "", false},
		{fault.Stopped.Errorf("stopped"), codes.Unavailable, "unavailable", "", true},
	} {
		code, sent := failure.Of(c.err, nil)
		want := protocol.Failure{Code: c.code.String(), Reason: c.reason, Option: c.option, Retry: c.retry, Text: fault.TextOf(c.err)}
		if got := failure.Decode(status.New(code, failure.Encode(sent))); code != c.code || !reflect.DeepEqual(got, want) {
			t.Errorf("%v: got %s and %+v, want %+v", c.err, code, got, want)
		}
	}
}

func TestALongErrorFitsInGRPCsMetadataAndKeepsItsRemedy(t *testing.T) {
	for _, letter := range []string{"a", "é", `"`, "\x01", "%", "\u202e"} {
		long := strings.Repeat(letter, 10_000)
		for keepsOption, err := range map[bool]error{
			true:  fault.Invalid.Errorf("%s; pass %s please", long, fault.Option("quote", "none")),
			false: fault.Invalid.Errorf("pass %s please", fault.Option("null", []string{long})),
		} {
			code, f := failure.Of(err, nil)
			got := failure.Decode(status.New(code, failure.Encode(f)))
			spelled := got.Text.Spell(func(s protocol.Span) string { return "<" + s.Option + ">" })
			if got.Reason != "invalid" || !strings.HasSuffix(spelled, " please") || strings.Contains(spelled, "<quote>") != keepsOption {
				t.Errorf("%q: got %.100q", letter, spelled)
			}
			for _, message := range []string{failure.Encode(f), failure.Message(f)} {
				if size := len(url.PathEscape(message)); size > 7800 {
					t.Errorf("%q: the message takes %d bytes", letter, size)
				}
			}
		}
	}
}
