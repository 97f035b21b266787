package outage

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const (
	firstPause, longestPause = 50 * time.Millisecond, time.Second
	// A context with less time left, as a cleanup has, gets the failure and not a timeout.
	minTimeLeft = 10 * time.Second
)

// Patience is how one call or job waits. All its goroutines share it.
type Patience struct {
	Limit   time.Duration    // for each outage
	Stop    <-chan struct{}  // closed when the server drains
	Applies func() bool      // optional; asked at each failure
	Notify  func(fault.Text) // optional; told when the first goroutine begins to wait, and when the last goes on

	done      <-chan struct{} // of the call, whose values a cleanup's context inherits
	mu        sync.Mutex
	waiting   int
	hasRunOut bool // so that a caller who ignores the error does not wait again
}

type patienceKey struct{}

// WithPatience returns a context in which Retry waits as p says. If p is nil, it does not wait.
func WithPatience(ctx context.Context, p *Patience) context.Context {
	if p != nil {
		p.done = ctx.Done()
	}
	return context.WithValue(ctx, patienceKey{}, p)
}

// Retry calls try again for as long as its error is [Temporary], and the context's Patience lasts.
func Retry(ctx context.Context, try func() error) (err error) {
	err = try()
	first, isTemporary := errors.AsType[temporary](err)
	if !isTemporary {
		return err
	}
	p, _ := ctx.Value(patienceKey{}).(*Patience)
	if !p.begin(ctx, first) {
		return err
	}
	began := time.Now()
	defer func() { p.end(first, time.Since(began), err) }()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.done:
			return context.Canceled
		case <-p.Stop:
			return fault.Stopped.Errorf("the server is shutting down, and no longer waits for %s; ask another", first.awaited)
		case <-time.After(pause):
		}
		err = try()
		if last, isTemporary := errors.AsType[temporary](err); !isTemporary {
			return err
		} else if time.Since(began) >= p.Limit {
			return p.giveUp(last)
		}
	}
}

func (p *Patience) begin(ctx context.Context, cause temporary) bool {
	if deadline, ok := ctx.Deadline(); p == nil || p.Limit == 0 || (ok && time.Until(deadline) < minTimeLeft) || (p.Applies != nil && !p.Applies()) {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hasRunOut {
		return false
	}
	if p.waiting++; p.waiting == 1 && p.Notify != nil {
		p.Notify(fault.Textf("waiting up to %s for %s: %v", p.Limit, cause.awaited, cause.error))
	}
	return true
}

func (p *Patience) end(cause temporary, waited time.Duration, outcome error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting--; p.waiting == 0 && p.Notify != nil && outcome == nil {
		p.Notify(fault.Textf("going on, after waiting %s for %s", waited.Round(time.Second), cause.awaited))
	}
}

func (p *Patience) giveUp(last temporary) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hasRunOut = true
	return fault.Errorf("gave up after waiting %s for %s, which is the limit of %s: %w", p.Limit, last.awaited, fault.Setting("outage_wait"), last.error)
}
