package stream

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

// memoryPatience ends a wait on other streams, which may be stalled until this one moves.
const memoryPatience = 30 * time.Second

// budget is an amount of memory, some of which may be kept only in case it is of use again.
type budget struct {
	*semaphore.Weighted
	reclaim func() bool // gives some of that back, if any is left
	waiting atomic.Int32
}

func newBudget(bytes int64) *budget {
	return &budget{Weighted: semaphore.NewWeighted(bytes), reclaim: func() bool { return false }}
}

// try takes memory if it is free, or can be reclaimed.
func (b *budget) try(bytes int64) bool {
	for !b.TryAcquire(bytes) {
		if !b.reclaim() {
			return false
		}
	}
	return true
}

// take waits for memory, less patiently if its caller has waited already. If it gives up, the error
// names what that was for, and a remedy.
func (b *budget) take(ctx context.Context, bytes int64, waited time.Duration, what, remedy string) error {
	if b.TryAcquire(bytes) {
		return nil
	}
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	if b.try(bytes) {
		return nil
	}
	wait, cancel := context.WithTimeoutCause(ctx, memoryPatience-waited, fault.TooLarge.Errorf(
		"%s other streams have held the memory that %s of %s needs for %s; raise the server's --memory, or %s",
		protocol.Busy, what, display.Size(bytes), memoryPatience, remedy))
	defer cancel()
	if b.Acquire(wait, bytes) != nil {
		return context.Cause(wait)
	}
	return nil
}
