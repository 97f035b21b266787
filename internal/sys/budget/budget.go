// Package budget keeps memory use within limits.
package budget

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

// MaxWait limits a wait for memory. The streams that hold it may be stalled until the waiter moves.
const MaxWait = 30 * time.Second

// Memory is a number of bytes that goroutines share.
type Memory struct {
	*semaphore.Weighted
	Evict   func() bool // frees one cached item, or returns false if none is left
	Waiting atomic.Int32
}

// NewMemory returns a Memory with nothing to evict.
func NewMemory(bytes int64) *Memory {
	return &Memory{Weighted: semaphore.NewWeighted(bytes), Evict: func() bool { return false }}
}

// TryTake takes memory without waiting, and evicts cached items if it must.
func (m *Memory) TryTake(bytes int64) bool {
	for !m.TryAcquire(bytes) {
		if !m.Evict() {
			return false
		}
	}
	return true
}

// Take waits for memory. After the timeout it returns a Busy error with the purpose and the remedy.
func (m *Memory) Take(ctx context.Context, bytes int64, timeout time.Duration, purpose string, remedy any) error {
	if m.TryAcquire(bytes) {
		return nil
	}
	m.Waiting.Add(1)
	defer m.Waiting.Add(-1)
	if m.TryTake(bytes) {
		return nil
	}
	wait, cancel := context.WithTimeoutCause(ctx, timeout, fault.Busy.Errorf(
		"other streams have held the memory that %s of %s needs for %s; raise the server's %s, or %s",
		purpose, display.Size(bytes), MaxWait, fault.Setting("memory"), remedy))
	defer cancel()
	if m.Acquire(wait, bytes) != nil {
		return context.Cause(wait)
	}
	return nil
}
