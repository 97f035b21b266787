package web

import (
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/outage"
)

// flakySite fails until some time, with a status, or by having no name if that is 0.
type flakySite struct {
	status int
	until  time.Time
}

func (s *flakySite) RoundTrip(*http.Request) (*http.Response, error) {
	if time.Now().After(s.until) {
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	} else if s.status == 0 {
		return nil, &net.DNSError{IsNotFound: true}
	}
	return &http.Response{StatusCode: s.status, Body: http.NoBody}, nil
}

func TestOnlyASiteThatHasAnsweredIsWaitedFor(t *testing.T) {
	for status, isOutage := range map[int]bool{0: true, http.StatusServiceUnavailable: true, http.StatusInternalServerError: false} {
		synctest.Test(t, func(t *testing.T) {
			ctx, s := outage.WithPatience(t.Context(), &outage.Patience{Limit: outage.DefaultWait}), &flakySite{status: status}
			client := Client{Transport: s, Allow: anywhere}
			outlasts := func(d time.Duration) bool {
				s.until = time.Now().Add(d)
				response, err := client.Get(ctx, must.Get(Parse("http://127.0.0.1/a")), "")
				return err == nil && response.Body.Close() == nil
			}
			if first, sound, later := outlasts(time.Minute), outlasts(-1), outlasts(10*time.Minute); first || !sound || later != isOutage {
				t.Errorf("with the status %d: %t, %t and %t", status, first, sound, later)
			}
		})
	}
}
