package remote_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

// These tests run outages of their real length, on a simulated clock.

// cloud has every object but "missing", unless its trouble fails the request.
type cloud struct {
	*remote.Bucket
	trouble  atomic.Pointer[func() error]
	requests atomic.Int64
}

type service struct {
	remote.Service
	cloud *cloud
}

func newCloud() *cloud {
	c := new(cloud)
	c.Bucket = &remote.Bucket{Scheme: "s3", Name: "bucket", Folder: "cache/", Monitor: new(remote.Monitor),
		Credentials: &remote.Credentials{Find: func(context.Context) error { return nil }, Renewals: new(remote.Renewer[int])},
		Connect:     func(bool) (remote.Service, error) { return service{cloud: c}, nil },
	}
	return c
}

// opened returns a cloud that has been read from, as a cache is when it is opened.
func opened(t *testing.T) *cloud {
	c := newCloud()
	must.Get(c.Load(t.Context(), storage.CacheMarker))
	return c
}

func (c *cloud) fail(d time.Duration, trouble func() error) {
	c.trouble.Store(&trouble)
	time.AfterFunc(d, func() { c.trouble.CompareAndSwap(&trouble, nil) })
}

func (s service) Head(ctx context.Context, key string) (storage.Entry, error) {
	return storage.Entry{Version: "1"}, remote.Send(ctx, func(err error) error { return err }, func() error {
		s.cloud.requests.Add(1)
		if trouble := s.cloud.trouble.Load(); trouble != nil {
			err := (*trouble)()
			if errors.Is(err, os.ErrDeadlineExceeded) {
				select {
				case <-time.After(15 * time.Second):
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			return err
		} else if strings.HasSuffix(key, "missing") {
			return remote.Failure{Status: http.StatusNotFound}
		}
		return nil
	})
}

func (s service) Get(ctx context.Context, key, _, _ string) (remote.Response, error) {
	_, err := s.Head(ctx, key)
	if errors.Is(err, errPage) {
		return remote.Response{Body: io.NopCloser(strings.NewReader("<html>"))}, nil
	}
	return remote.Response{Body: io.NopCloser(strings.NewReader("text")), Version: "1"}, err
}

func (service) List(context.Context, remote.Query) (remote.Page, error) {
	return remote.Page{}, remote.Failure{Status: http.StatusForbidden}
}

var errPage = remote.Failure{Status: http.StatusOK, Foreign: true}

func always(err error) func() error { return func() error { return err } }

var refused = always(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED})

func patient(ctx context.Context) context.Context {
	return outage.WithPatience(ctx, &outage.Patience{Limit: outage.DefaultWait})
}

func TestAnOutageIsWaitedOutOrReportedQuickly(t *testing.T) {
	for name, trouble := range map[string]func() error{
		"refused":        refused,
		"reset":          always(&net.OpError{Op: "read", Err: syscall.ECONNRESET}),
		"DNS":            always(&net.DNSError{IsNotFound: true}),
		"503":            always(remote.Failure{Status: http.StatusServiceUnavailable}),
		"silent":         always(&net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}),
		"a proxy's 404":  always(remote.Failure{Status: http.StatusNotFound, Foreign: true}),
		"a proxy's page": always(errPage),
	} {
		synctest.Test(t, func(t *testing.T) {
			c := opened(t)
			defer time.Sleep(time.Hour) // for the probes
			c.fail(20*time.Minute, trouble)
			end := time.Now().Add(20 * time.Minute)
			_, first := c.Load(t.Context(), "part")
			began := time.Now()
			if took := 20*time.Minute - time.Until(end); took > 10*time.Second {
				t.Errorf("%s was noticed after %s", name, took)
			}
			_, second := c.Load(t.Context(), "part")
			if !outage.IsTemporary(first) || !errors.Is(second, fault.Outage) || time.Since(began) > time.Second || len(c.Monitor.Outages()) != 1 {
				t.Errorf("%s gave %v, and after %s %v", name, first, time.Since(began), second)
			}
			text, err := c.Load(patient(t.Context()), "part")
			if late := time.Since(end); string(text) != "text" || late > 3*time.Second || len(c.Monitor.Outages()) > 0 || c.requests.Load() > 1500 {
				t.Errorf("%s gave %q and %v, %s after its end and %d requests", name, text, err, late, c.requests.Load())
			}
		})
	}
}

func TestAStoreThatIsStartingIsNotBelievedAtOnce(t *testing.T) {
	for _, odd := range []error{remote.ErrNoBucket, remote.Failure{Status: 404}, remote.Failure{Status: 403}, remote.Failure{Status: 400}} {
		for lasts, isBelieved := range map[time.Duration]bool{20 * time.Second: false, time.Hour: true} {
			synctest.Test(t, func(t *testing.T) {
				c, began := opened(t), time.Now()
				c.fail(time.Minute, refused)
				time.AfterFunc(time.Minute-time.Second, func() { c.fail(lasts, always(odd)) })
				if _, err := c.Load(patient(t.Context()), "part"); (err != nil) != isBelieved || outage.IsTemporary(err) || time.Since(began) > 2*time.Minute {
					t.Errorf("%#v for %s gave %v after %s", odd, lasts, err, time.Since(began))
				}
			})
		}
	}
	synctest.Test(t, func(t *testing.T) { // it is back within the retries of one request
		c := opened(t)
		c.fail(time.Minute, refused)
		time.AfterFunc(time.Second, func() { c.fail(10*time.Second, always(remote.Failure{Status: 403})) })
		if _, err := c.Load(patient(t.Context()), "part"); err != nil {
			t.Errorf("got %v", err)
		}
	})
	synctest.Test(t, func(t *testing.T) { // no request saw it go down
		c := opened(t)
		time.Sleep(time.Minute)
		c.fail(10*time.Second, always(remote.Failure{Status: 404}))
		if _, err := c.Stat(t.Context(), "manifest"); !outage.IsTemporary(err) {
			t.Errorf("got %v", err)
		}
	})
}

func TestWhatIsNotWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		isNew   bool
		trouble func() error
		want    error
		within  time.Duration
	}{
		"a wrong endpoint": {true, refused, fault.Outage, 10 * time.Second},
		"a refusal":        {false, always(remote.Failure{Status: http.StatusForbidden}), fault.Denied, 0},
		"a missing object": {false, nil, fs.ErrNotExist, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			store := newCloud()
			if !c.isNew {
				store = opened(t)
			}
			if time.Sleep(time.Minute); c.trouble != nil {
				store.fail(time.Hour, c.trouble)
			}
			began := time.Now()
			if _, err := store.Load(patient(t.Context()), "missing"); !errors.Is(err, c.want) || time.Since(began) > c.within {
				t.Errorf("%s gave %v after %s", name, err, time.Since(began))
			}
		})
	}
}

func TestHowAWaitEnds(t *testing.T) {
	const never = 24 * time.Hour
	for _, c := range []struct {
		cancel, drain, ends time.Duration
		want                error
		says                string
	}{
		{time.Minute, never, time.Minute, context.Canceled, ""},
		{never, time.Minute, time.Minute, fault.Stopped, "shutting down"},
		{never, never, outage.DefaultWait + 11*time.Second, fault.Outage, "30m0s for the store of s3://bucket"},
	} {
		synctest.Test(t, func(t *testing.T) {
			store, began, draining := opened(t), time.Now(), make(chan struct{})
			store.fail(never, refused)
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(c.cancel, cancel)
			time.AfterFunc(c.drain, func() { close(draining) })
			ctx = outage.WithPatience(ctx, &outage.Patience{Limit: outage.DefaultWait, Stop: draining})
			if _, err := store.Load(ctx, "part"); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) || time.Since(began) > c.ends {
				t.Errorf("got %v after %s", err, time.Since(began))
			}
			if _, err := store.Load(context.WithoutCancel(ctx), "lease"); err == nil || time.Since(began) > c.ends {
				t.Errorf("a cleanup waited too, until %s", time.Since(began))
			}
		})
	}
}
