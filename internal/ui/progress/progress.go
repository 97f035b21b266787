// Package progress adds up the progress of parallel workers.
package progress

import (
	"sync"

	"github.com/flightsrv/flightsrv/protocol"
)

// Meter counts the progress of one stage. It is safe for concurrent use.
type Meter struct {
	mu     sync.Mutex
	now    protocol.Progress
	report func(protocol.Progress)
}

// Start reports that a stage begins. report may be nil, and is never called concurrently.
func Start(report func(protocol.Progress), stage protocol.Stage, total int64) *Meter {
	m := &Meter{now: protocol.Progress{Stage: stage, Total: total}, report: report}
	m.Add(0, 0)
	return m
}

// AddBytes is Add, for a stage that has no rows.
func (m *Meter) AddBytes(bytes int64) { m.Add(0, bytes) }

// Add counts work that is done.
func (m *Meter) Add(rows, bytes int64) {
	if m.report == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.Rows += rows
	m.now.Done = min(m.now.Done+bytes, m.now.Total)
	m.report(m.now)
}
