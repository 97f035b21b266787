// Package streamstats measures a server's streams, for its metrics and its status page.
package streamstats

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"
)

// averagingTime is the time constant of the moving averages of rates and waits.
const averagingTime = 3 * time.Second

// Info identifies a stream.
type Info struct {
	Request, Peer, Caller string
	Dataset               string // as the request named it
	Epoch                 uint64
	Shard, Shards         int
}

// Counts are the totals sent, and the time spent waiting on each side.
type Counts struct {
	Batches, Rows, Bytes int64
	OnServer, OnTrainer  time.Duration
}

func (c *Counts) add(more Counts) {
	c.Batches, c.Rows, c.Bytes = c.Batches+more.Batches, c.Rows+more.Rows, c.Bytes+more.Bytes
	c.OnServer, c.OnTrainer = c.OnServer+more.OnServer, c.OnTrainer+more.OnTrainer
}

// State is a stream at one moment.
type State struct {
	Info
	Counts
	Started           time.Time
	Steps             int64 // the batches to send; -1 until the epoch is planned
	RowRate, ByteRate float64
	TrainerShare      float64 // the fraction of recent time spent waiting for the trainer
}

// WaitsOn returns "trainer" or "server".
func (s State) WaitsOn() string {
	if s.TrainerShare > 0.5 {
		return "trainer"
	}
	return "server"
}

// Streams is the set of a server's streams. It is safe for concurrent use.
type Streams struct {
	now func() time.Time

	mu    sync.Mutex
	open  map[*Stream]bool
	ended Counts
}

// NewStreams returns an empty set that uses the clock now.
func NewStreams(now func() time.Time) *Streams {
	return &Streams{now: now, open: make(map[*Stream]bool)}
}

// Open adds a stream, which the caller must Close.
func (all *Streams) Open(about Info) *Stream {
	now := all.now()
	s := &Stream{all: all, state: State{Info: about, Started: now, Steps: -1}, updated: now}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.open[s] = true
	return s
}

// List returns the open streams, and the totals of both open and closed streams.
func (all *Streams) List() (open []State, total Counts) {
	all.mu.Lock()
	defer all.mu.Unlock()
	total = all.ended
	for s := range all.open {
		open = append(open, s.State())
		total.add(open[len(open)-1].Counts)
	}
	slices.SortFunc(open, func(a, b State) int {
		return cmp.Or(cmp.Compare(a.Dataset, b.Dataset), cmp.Compare(a.Shard, b.Shard), a.Started.Compare(b.Started))
	})
	return open, total
}

// Stream is one DoGet.
type Stream struct {
	all *Streams

	mu      sync.Mutex
	state   State
	updated time.Time
	blocked bool
	// Exponentially decaying sums.
	seconds, blockedSeconds, rows, bytes float64
}

// update accounts for the time since the last update, and then calls change under the lock.
func (s *Stream) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.all.now()
	elapsed := now.Sub(s.updated)
	lost := -math.Expm1(-elapsed.Seconds() / averagingTime.Seconds())
	kept, gained := 1-lost, lost*averagingTime.Seconds()
	s.updated, s.seconds, s.blockedSeconds, s.rows, s.bytes = now, s.seconds*kept+gained, s.blockedSeconds*kept, s.rows*kept, s.bytes*kept
	if s.blocked {
		s.state.OnTrainer, s.blockedSeconds = s.state.OnTrainer+elapsed, s.blockedSeconds+gained
	} else {
		s.state.OnServer += elapsed
	}
	change()
}

// Planned records how many batches the stream will send.
func (s *Stream) Planned(steps int64) { s.update(func() { s.state.Steps = steps }) }

// Await calls wait, and counts its duration as waiting for the trainer.
func (s *Stream) Await(wait func() error) error {
	s.update(func() { s.blocked = true })
	defer s.update(func() { s.blocked = false })
	return wait()
}

// Sent counts a batch.
func (s *Stream) Sent(rows, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.add(Counts{Batches: 1, Rows: rows, Bytes: bytes})
	s.rows, s.bytes = s.rows+float64(rows), s.bytes+float64(bytes)
}

// State returns the stream as it is now.
func (s *Stream) State() (state State) {
	s.update(func() {
		if state = s.state; s.seconds > 0 {
			state.RowRate, state.ByteRate, state.TrainerShare = s.rows/s.seconds, s.bytes/s.seconds, s.blockedSeconds/s.seconds
		}
	})
	return state
}

// Close removes the stream from its set, and returns its final state.
func (s *Stream) Close() State {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	last := s.State()
	s.all.ended.add(last.Counts)
	delete(s.all.open, s)
	return last
}
