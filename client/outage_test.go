package client_test

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/flight"
	"github.com/flightsrv/flightsrv/internal/storage/buckettest"
)

type writerFunc func(line string)

func (f writerFunc) Write(line []byte) (int, error) {
	f(string(line))
	return len(line), nil
}

func TestAClientThatHasBegunWaitsForTheStore(t *testing.T) {
	var isLost atomic.Bool
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	buckettest.Proxy(t, buckettest.S3.Start(t), func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if isLost.Load() {
			http.NotFound(w, r)
		} else {
			store.ServeHTTP(w, r)
		}
	})
	s := serveOn(must(net.Listen("tcp", "127.0.0.1:0")), "s3://bucket/cache", flight.Config{})
	defer s.stop()
	var lines []string
	c := must(client.Connect(t.Context(), s.address, client.WithLogger(slog.New(slog.NewTextHandler(writerFunc(func(line string) {
		lines = append(lines, line)
		isLost.Store(false)
	}), nil)))))
	defer c.Close()
	hasty := must(client.Connect(t.Context(), s.address, client.WithReconnectTimeout(time.Millisecond)))
	defer hasty.Close()
	upload(t, c, "d", 0, 30, 1)
	r := must(c.Plan(t.Context(), client.Request{Dataset: "d", BatchSize: 10})).Request

	isLost.Store(true)
	_, err := hasty.Plan(t.Context(), r)
	if e, _ := errors.AsType[*client.Error](err); !errors.Is(err, client.ErrUnavailable) || e.Reason != "store_outage" || !strings.Contains(e.Message, "s3://bucket") {
		t.Errorf("got %v", err)
	}
	var rows int64
	for batch, err := range c.Batches(t.Context(), r) {
		if rows += must(batch, err).NumRows(); len(lines) != 2 {
			t.Fatalf("by the first batch, it has logged %q", lines)
		}
	}
	if rows != 30 || !strings.Contains(lines[0], "waiting for the store behind") || !strings.Contains(lines[0], "limit=30m") || !strings.Contains(lines[1], "going on") {
		t.Errorf("%d rows came, and it logged %q", rows, lines)
	}
}
