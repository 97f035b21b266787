package convert

import "sync"

// Stage is a step of a conversion. Each goes through the source's bytes once.
type Stage string

// The stages, in order. A source that is already cached is only hashed.
const (
	Hashing    Stage = "hashing"
	Scanning   Stage = "scanning"
	Converting Stage = "converting"
)

// Progress says how far a stage has come. A stage may start over.
type Progress struct {
	Stage       Stage
	Rows        int64 // counted only while converting
	Done, Total int64 // bytes of the source; both 0 for a stream
}

// meter adds up the progress of parallel workers.
type meter struct {
	mu     sync.Mutex
	now    Progress
	report func(Progress)
}

func newMeter(report func(Progress), stage Stage, total int64) *meter {
	m := &meter{now: Progress{Stage: stage, Total: total}, report: report}
	m.add(0, 0)
	return m
}

func (m *meter) addBytes(bytes int64) { m.add(0, bytes) }

func (m *meter) add(rows, bytes int64) {
	if m.report == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.Rows += rows
	m.now.Done = min(m.now.Done+bytes, m.now.Total)
	m.report(m.now)
}
