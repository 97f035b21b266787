package client_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/protocol"
)

// step is all that a batch of numbered rows says.
type step struct {
	ids    []int64
	number int64
	resume client.Resume
}

func stepOf(t *testing.T, b *client.Batch) step {
	t.Helper()
	s := step{must(client.Copy[int64](must(b.Tensor("id")))), b.Step, b.Resume}
	for i, row := range must(b.Tensor("x")).Rows() {
		if x := must(client.Values[int64](row)); slices.Min(x) != s.ids[i] || slices.Max(x) != s.ids[i] {
			t.Fatalf("the row with id %d holds %s", s.ids[i], row)
		}
	}
	return s
}

// read calls each, if not nil, after every batch.
func read(t *testing.T, c *client.Client, r client.Request, each func(steps int)) (steps []step, _ error) {
	t.Helper()
	for batch, err := range c.Batches(t.Context(), r) {
		if err != nil {
			return steps, err
		}
		steps = append(steps, stepOf(t, batch))
		if batch.Release(); each != nil {
			each(len(steps))
		}
	}
	return steps, nil
}

func TestBrokenConnectionsChangeNothing(t *testing.T) {
	s, steady := start(t)
	upload(t, steady, "d", 0, 1003, 40)
	first := must(read(t, steady, client.Request{Dataset: "d", BatchSize: 7, Batches: protocol.Batches{Count: new(int64(1))}}, nil))[0]
	for i, r := range []client.Request{
		{BatchSize: 10},
		{BatchSize: 10, Shards: 4, Shard: 3, Remainder: protocol.Exact},
		{BatchSize: 10, Shards: 3, Shard: 1, Remainder: protocol.Mask, Resume: &first.resume},
		{BatchSize: 5, Batches: protocol.Batches{Start: 2, Stride: 3, Count: new(int64(40))}},
		{BatchSize: 10, Shards: 2, Filter: "id > 9", Split: &client.Split{Column: "id", Fractions: []float64{0.9}}, Weights: "id"},
		{BatchSize: 10, Mix: []client.Source{{Dataset: "d", Weight: 1, Filter: "id < 50"}, {Dataset: "d", Weight: 2}}},
		{MaxTokens: &client.MaxTokens{Column: "x", Budget: 400}, Shards: 2, Shard: 1},
	} {
		if r.Mix == nil {
			r.Dataset = "d"
		}
		random := rand.New(rand.NewPCG(1, uint64(i)))
		cut := &wire{limit: func() int { return 500 + random.IntN(30_000) }} // before, inside or between messages
		want, got := must(read(t, steady, r, nil)), must(read(t, s.connect(t, cut.option(s)), r, nil))
		if !reflect.DeepEqual(got, want) || int64(len(got)) != must(steady.Plan(t.Context(), r)).Steps || cut.dialed.Load() < 4 {
			t.Errorf("%s: over %d connections came %v, and over one %v", r.Ticket(), cut.dialed.Load(), got, want)
		}
	}
}

// moveAndRestart gives a name to other rows and restarts the server, after the second batch.
func moveAndRestart(t *testing.T, s server, c *client.Client, name string) func(steps int) {
	return func(steps int) {
		if steps == 2 {
			upload(t, c, name, 5000, 300, 1)
			s.stop()
			t.Cleanup(startServer(s.dir, s.address).stop)
		}
	}
}

func TestAnEpochOutlivesItsServerAndItsName(t *testing.T) {
	s, c := start(t)
	r := client.Request{Dataset: "d", BatchSize: 10}
	upload(t, c, "d", 0, 300, 8000) // more than arrives ahead
	want := must(read(t, c, r, nil))
	got := must(read(t, c, r, moveAndRestart(t, s, c, "d")))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAMixOutlivesItsServerAndItsNames(t *testing.T) {
	s, c := start(t)
	r := client.Request{Mix: []client.Source{{Dataset: "a", Weight: 1}, {Dataset: "b", Weight: 3}}}
	upload(t, c, "a", 0, 200, 8000)
	upload(t, c, "b", 1000, 200, 8000)
	want := must(read(t, c, r, nil))
	got := must(read(t, c, r, moveAndRestart(t, s, c, "b")))
	if !reflect.DeepEqual(got, want) || r.Mix[1].Dataset != "b" {
		t.Errorf("got %v, want %v", got, want)
	}
	r.Mix[0].Weight = math.NaN()
	_, planErr := c.Plan(t.Context(), r)
	if _, err := read(t, c, r, nil); !errors.Is(err, client.ErrInvalid) || !errors.Is(planErr, client.ErrInvalid) {
		t.Errorf("a weight of NaN gave %v and %v", err, planErr)
	}
}

func TestAServerThatStaysAwayIsAnError(t *testing.T) {
	s, c := start(t, client.WithReconnectTimeout(50*time.Millisecond))
	upload(t, c, "d", 0, 300, 8000)
	steps, err := read(t, c, client.Request{Dataset: "d", BatchSize: 10}, func(int) { s.stop() })
	if !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), s.address) || len(steps) == 30 {
		t.Errorf("after %d batches: %v", len(steps), err)
	}
	if _, err := client.Connect(t.Context(), "unix:"+s.address, client.WithReconnectTimeout(0)); !errors.Is(err, client.ErrUnavailable) {
		t.Errorf("connecting: %v", err)
	}
}

func TestBatchesOver4MiBGoBothWays(t *testing.T) {
	_, c := start(t)
	upload(t, c, "d", 0, 3, 1<<20)
	if steps := must(read(t, c, client.Request{Dataset: "d", BatchSize: 2, Shuffle: new(false)}, nil)); len(steps) != 2 || !slices.Equal(steps[0].ids, []int64{0, 1}) {
		t.Errorf("got %v", steps)
	}
}

func TestABatchIsValidUntilItIsReleased(t *testing.T) {
	_, c := start(t)
	upload(t, c, "d", 0, 500, 100)
	r := client.Request{Dataset: "d", BatchSize: 10}
	want := must(read(t, c, r, nil))
	var kept []*client.Batch
	for batch, err := range c.Batches(t.Context(), r) {
		if must(batch, err).Step%3 == 0 {
			kept = append(kept, batch)
		} else {
			batch.Release()
		}
	}
	_ = c.Close()
	for i, batch := range kept {
		if got := stepOf(t, batch); !reflect.DeepEqual(got, want[3*i]) {
			t.Errorf("got %v, want %v", got, want[3*i])
		}
	}
}

func TestALoopEndsEarly(t *testing.T) {
	_, c := start(t)
	upload(t, c, "d", 0, 100, 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	epoch := c.Batches(ctx, client.Request{Dataset: "d", BatchSize: 1})
	for range epoch {
		break
	}
	var errs []error
	for batch, err := range epoch {
		if errs = append(errs, err); err == nil && batch.Step == 1 { // so it began anew
			cancel()
		}
	}
	if len(errs) != 3 || !errors.Is(errs[2], context.Canceled) {
		t.Errorf("got %v", errs)
	}
	r := client.Request{Dataset: "d", Batches: protocol.Batches{Stride: math.MaxInt64}}
	if steps := must(read(t, c, r, nil)); len(steps) != 1 {
		t.Errorf("the widest stride gave %v", steps)
	}
}

func TestTheLoopMayOverwriteItsRequest(t *testing.T) {
	s, steady := start(t)
	upload(t, steady, "d", 0, 1000, 40)
	want := must(read(t, steady, client.Request{Dataset: "d", BatchSize: 10}, nil))
	checkpoint, got := want[0].resume, want[:1:1]
	c := s.connect(t, (&wire{limit: func() int { return 50_000 }}).option(s))
	for batch, err := range c.Batches(t.Context(), client.Request{Dataset: "d", BatchSize: 10, Resume: &checkpoint}) {
		got, checkpoint = append(got, stepOf(t, must(batch, err))), batch.Resume
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %d steps of %d", len(got), len(want))
	}
}
