// Package streamstats keeps track of the streams that a server is sending, for its metrics and its status page.
package streamstats

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"time"
)

// memory is about how far back a stream's rate and its waits are averaged.
const memory = 3 * time.Second

// About says what a stream is.
type About struct {
	Request, Peer, Caller string
	Dataset               string // as it was asked for
	Epoch                 uint64
	Shard, Shards         int
}

// Counts add up what was sent, and where the time went.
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
	About
	Counts
	Started           time.Time
	Steps             int64 // the batches that it is to send; -1 until its epoch is planned
	RowRate, ByteRate float64
	TrainerShare      float64 // of the recent time, that spent waiting for the trainer to take a batch
}

// WaitsOn returns "trainer" or "server".
func (s State) WaitsOn() string {
	if s.TrainerShare > 0.5 {
		return "trainer"
	}
	return "server"
}

// Streams is safe for concurrent use.
type Streams struct {
	now func() time.Time

	mu    sync.Mutex
	open  map[*Stream]bool
	ended Counts
}

// NewStreams returns Streams that tell the time by now.
func NewStreams(now func() time.Time) *Streams {
	return &Streams{now: now, open: make(map[*Stream]bool)}
}

// Open adds a stream, which the caller must Close.
func (all *Streams) Open(about About) *Stream {
	now := all.now()
	s := &Stream{all: all, state: State{About: about, Started: now, Steps: -1}, until: now}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.open[s] = true
	return s
}

// List returns the open streams, and the counts of all that there have been.
func (all *Streams) List() (open []State, total Counts) {
	all.mu.Lock()
	defer all.mu.Unlock()
	total = all.ended
	for s := range maps.Keys(all.open) {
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
	until   time.Time // up to which the time is counted
	blocked bool
	// Sums in which the past fades.
	seconds, blockedSeconds, rows, bytes float64
}

// update counts the time up to now, and then makes a change.
func (s *Stream) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.all.now()
	elapsed := now.Sub(s.until)
	lost := -math.Expm1(-elapsed.Seconds() / memory.Seconds())
	kept, gained := 1-lost, lost*memory.Seconds()
	s.until, s.seconds, s.blockedSeconds, s.rows, s.bytes = now, s.seconds*kept+gained, s.blockedSeconds*kept, s.rows*kept, s.bytes*kept
	if s.blocked {
		s.state.OnTrainer, s.blockedSeconds = s.state.OnTrainer+elapsed, s.blockedSeconds+gained
	} else {
		s.state.OnServer += elapsed
	}
	change()
}

// Planned notes how many batches the stream is to send.
func (s *Stream) Planned(steps int64) { s.update(func() { s.state.Steps = steps }) }

// Await counts the time that wait takes as the trainer's.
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

// Close returns the stream's last state.
func (s *Stream) Close() State {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	last := s.State()
	s.all.ended.add(last.Counts)
	delete(s.all.open, s)
	return last
}
