package stream

import (
	"context"
	"errors"
	"slices"
	"time"
)

// Plans take their memory bit by bit, so two could each wait for what the other holds. So when it runs
// short, only the oldest plan at work waits for it. The others let go of theirs, and start again later.

// givesWay is why an attempt at a plan was ended. It is closed once the older plan is worked out.
type givesWay <-chan struct{}

func (givesWay) Error() string { return "the plan gives way to an older one" }

// attempt calls plan, and calls it again whenever it has had to give way.
func (h *holding) attempt(ctx context.Context, plan func(context.Context) error) error {
	defer h.leave()
	for {
		once, stop := context.WithCancelCause(ctx)
		h.enter(stop)
		err := plan(once)
		stop(nil)
		older, gaveWay := errors.AsType[givesWay](context.Cause(once))
		if err == nil || !gaveWay {
			return err
		}
		h.release()
		began := time.Now()
		select {
		case <-older:
		case <-time.After(memoryPatience - h.waited):
		case <-ctx.Done():
			return ctx.Err()
		}
		h.waited += time.Since(began)
	}
}

// enter keeps the place of a plan that starts again.
func (h *holding) enter(stop context.CancelCauseFunc) {
	m := h.memo
	m.mu.Lock()
	defer m.mu.Unlock()
	if h.stop == nil {
		m.atWork = append(m.atWork, h)
	}
	h.stop = stop
}

func (h *holding) leave() {
	m := h.memo
	m.mu.Lock()
	defer m.mu.Unlock()
	m.atWork = slices.DeleteFunc(m.atWork, func(other *holding) bool { return other == h })
	close(h.planned)
}

// settlePrecedence ends the attempt of a plan that is short of memory; or if that is the oldest, those of
// all the others. One that has run out of patience is about to fail, and ends none.
func (h *holding) settlePrecedence() {
	m := h.memo
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, other := range m.atWork {
		if oldest := m.atWork[0]; i > 0 && (h == oldest || h == other) && h.waited < memoryPatience {
			other.stop(givesWay(oldest.planned))
		}
	}
}
