package remote

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// A read that is stuck for suspectAfter starts a probe. If that too has no answer after confirmAfter, the bucket is
// down, and the read ends. The connections' own timeouts would take several times as long.
const suspectAfter, confirmAfter = 4 * time.Second, 6 * time.Second

// watchdog ends a read from a bucket that has fallen silent.
type watchdog struct {
	health *health
	cancel context.CancelFunc
	steps  atomic.Int64 // counts the beginnings and the ends of waits
}

// watch returns the context for a read. The caller must call cancel, or close the body that it has wrapped.
func (h *health) watch(ctx context.Context) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancel(ctx)
	return ctx, &watchdog{health: h, cancel: cancel}
}

// run calls wait, which blocks on the store.
func (w *watchdog) run(wait func() error) error {
	var gaveUp atomic.Bool
	step := w.steps.Add(1)
	defer w.steps.Add(1)
	defer time.AfterFunc(suspectAfter, func() {
		if w.health.isSilent() && w.steps.Load() == step {
			gaveUp.Store(true)
			w.cancel()
		}
	}).Stop()
	err := wait()
	if err != nil && gaveUp.Load() {
		return errSilent
	}
	return err
}

var errSilent = Failure{Status: http.StatusGatewayTimeout, Cause: fmt.Sprint("it has been silent for ", suspectAfter+confirmAfter), Foreign: true}

func (h *health) isSilent() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.answered.IsZero() {
		return false
	}
	p := h.startProbe()
	if h.await(context.Background(), p, confirmAfter); !h.answered.Before(p.began) {
		return false
	} else if h.down == nil {
		h.fail(errSilent, h.bucket.explain(h.bucket.location(""), errSilent))
	}
	return true
}

// watchedBody is the body of a watched read.
type watchedBody struct {
	io.ReadCloser
	*watchdog
}

func (b watchedBody) Read(p []byte) (n int, _ error) {
	err := b.run(func() (err error) {
		n, err = b.ReadCloser.Read(p)
		return err
	})
	return n, err
}

func (b watchedBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
