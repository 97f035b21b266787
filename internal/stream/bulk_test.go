package stream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

// newTable caches a dataset "d" of random rows that are mostly narrow columns, and returns the paths of its parts.
func newTable(t *testing.T, parts, rows int) (*cache.Cache, []string) {
	random := rand.New(rand.NewPCG(1, 2))
	return cacheLines(t, parts, rows, "none", 0, func(int) string {
		return fmt.Sprintf(`{"a":%d,"b":%v,"c":%t,"d":%d,"list":[%d%s]}`, random.Int64(), random.Float64(), random.IntN(2) == 0,
			random.IntN(100), random.IntN(100), bytes.Repeat([]byte(",7"), random.IntN(40)))
	})
}

// bodies calls between, if set, after each batch.
func bodies(ctx context.Context, l *Loader, r protocol.Request, between func() error) (sent [][]byte, err error) {
	err = l.Stream(ctx, r, sinkFunc(func(b Batch) error {
		sent = append(sent, bytes.Clone(b.Body))
		copy(b.Body, bytes.Repeat([]byte{0xa5}, len(b.Body))) // it is used again, and must then be written whole
		if b.Release(); between != nil {
			return between()
		}
		return nil
	}))
	return sent, err
}

func TestABulkGatherChangesNoByte(t *testing.T) {
	c, _ := newTable(t, 5, 400)
	for _, keys := range []string{
		`"batch_size":7`,
		`"batch_size":4,"shards":3,"shard":2,"remainder":"mask","row_index":true,"batches":{"start":3,"stride":2}`,
		`"batch_size":5,"filter":"d < 50","transforms":[{"cast":{"d":"float32"}}],"pad":{"list":{}}`,
		`"batch_size":9,"shuffle_window":50000,"epoch_length":3000`,
		`"batch_size":6,"ngram":{"length":3}`,
		`"max_tokens":{"column":"list","budget":200}`,
	} {
		// The smaller memory holds bulks of a few dozen steps, so that both are used again and again.
		for _, memory := range []int64{1 << 30, 2 << 20} {
			l, r := newLoader(t, c, memory), must.Get(protocol.ParseRequest([]byte(`{"dataset":"d",`+keys+`}`)))
			plan := must.Get(l.Plan(t.Context(), r))
			bulks := newBulkGatherer(t.Context(), plan, l.newGroupReader(plan.Sources[0].Dataset, plan.reads[0]), 0)
			for i := range plan.Steps() {
				if (bulks.forBatch(i) == nil) != (i == 0) {
					t.Fatalf("%s, in %d bytes: every batch but the first should come from a bulk; %d is the exception", keys, memory, i)
				}
			}
			bulks.close()
			for i, got := range must.Get(bodies(t.Context(), l, r, nil)) {
				alone := plan.Request
				alone.Batches.Start, alone.Batches.Count = alone.Batches.Start+int64(i)*alone.Batches.Stride, new(int64(1))
				if !bytes.Equal(got, must.Get(bodies(t.Context(), l, alone, nil))[0]) {
					t.Fatalf("%s, in %d bytes: batch %d differs from the same one alone", keys, memory, i)
				}
			}
		}
	}
}

func TestABulkGatherGivesItsMemoryBackWhereverItsStreamEnds(t *testing.T) {
	c, _ := newTable(t, 3, 400)
	l, errLeft := newLoader(t, c, 1<<30), errors.New("the reader has left")
	for _, last := range []int{1, 2, 17, 18, 300} {
		var sent int
		var held int64
		_, err := bodies(t.Context(), l, protocol.Request{Dataset: "d", BatchSize: 4}, func() error {
			if sent, held = sent+1, l.Usage().Batches; sent == last {
				return errLeft
			}
			return nil
		})
		if after := l.Usage().Batches; !errors.Is(err, errLeft) || held == 0 || after != 0 {
			t.Errorf("leaving after %d batches: %v, with %d bytes held and %d after", last, err, held, after)
		}
	}
}

func TestTheLargestBodyDoesNotWaitForOptionalMemory(t *testing.T) {
	const size = 16 << 20
	for _, held := range []int64{0, size / 2} {
		pool := newBufferPool(size)
		_, spared := pool.reserveOptional(size / 4)
		if !spared || !pool.memory.TryAcquire(held) {
			t.Fatal("the pool is not empty")
		}
		over, cancel := context.WithCancel(t.Context())
		cancel() // so that any wait fails
		body, release, err := pool.newAccount(held).borrow(over, pool.maxBody(held))
		if err != nil || len(body) != pool.maxBody(held) {
			t.Fatalf("beside a plan of %d bytes: a body of %d, and %v", held, len(body), err)
		}
		if _, _, err := pool.newAccount(0).borrow(over, 1); err == nil {
			t.Errorf("beside a plan of %d bytes, the budget has room for more", held)
		}
		if release(); pool.lent.Load() != 0 {
			t.Errorf("%d bytes are still lent", pool.lent.Load())
		}
	}
}

func TestAPartThatGoesBadUnderABulkGatherChangesNoByte(t *testing.T) {
	for name, spoil := range map[string]func(path string, good []byte) error{
		"cut":         func(path string, good []byte) error { return os.Truncate(path, int64(len(good)/8)) },
		"overwritten": func(path string, good []byte) error { return os.WriteFile(path, make([]byte, len(good)), 0o666) },
	} {
		for _, after := range []int{1, 2, 18, 60} {
			c, parts := newTable(t, 3, 400)
			l, r, good := newLoader(t, c, 1<<20), protocol.Request{Dataset: "d", BatchSize: 4}, must.Get(os.ReadFile(parts[1]))
			want, sent := must.Get(bodies(t.Context(), l, r, nil)), 0
			got, err := bodies(t.Context(), l, r, func() error {
				if sent++; sent == after {
					return spoil(parts[1], good)
				}
				return nil
			})
			if !errors.Is(err, fault.Damaged) || !bytes.HasPrefix(bytes.Join(want, nil), bytes.Join(got, nil)) {
				t.Errorf("%s after %d batches: %v", name, after, err)
			}
		}
	}
}

func TestCoresChangeNoByte(t *testing.T) {
	c, _ := newTable(t, 2, 10_000)
	l := newLoader(t, c, 1<<30)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, keys := range []string{
		`"dataset":"d"`,
		`"dataset":"d","transforms":[{"cast":{"list":"float32","d":"int16"}}],"pad":{"list":{"value":3}}`,
		`"dataset":"d","ngram":{"length":3}`,
		`"mix":[{"dataset":"d","weight":1},{"dataset":"d","weight":2}],"row_index":true`,
	} {
		r := must.Get(protocol.ParseRequest([]byte(`{"batch_size":15000,` + keys + `}`)))
		runtime.GOMAXPROCS(1)
		want := must.Get(bodies(t.Context(), l, r, nil))
		runtime.GOMAXPROCS(4)
		if got := must.Get(bodies(t.Context(), l, r, nil)); !bytes.Equal(bytes.Join(got, nil), bytes.Join(want, nil)) {
			t.Errorf("%s: four cores give other bytes than one", keys)
		}
	}
}
