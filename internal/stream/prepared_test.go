package stream

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

func TestShardsAndEpochsShareASelection(t *testing.T) {
	c, parts := newDataset(t, 2, 100)
	l, r := newLoader(t, c, 1<<20), protocol.Request{Dataset: "d", Filter: "id % 4 == 0", BatchSize: 5}
	must.Get(l.Plan(t.Context(), r))
	must.Get(0, os.Remove(parts[0]))
	r.Epoch, r.Shards, r.Shard = 7, 2, 1
	if p, err := l.Plan(t.Context(), r); err != nil || p.Steps() != 5 {
		t.Errorf("it read the rows again: %v", err)
	}
	r.Filter = "id % 4 == 1"
	if _, err := l.Plan(t.Context(), r); !errors.Is(err, fault.Damaged) {
		t.Errorf("another filter gave %v", err)
	}
}

// A plan reads only some of a part, and a flipped bit in that could otherwise drop a row without a trace.
func TestNoFlippedBitChangesAPlan(t *testing.T) {
	for _, compression := range []string{"none", "zstd"} {
		c, parts := newStoredAs(t, 1, 12, compression, 0)
		good, file := must.Get(os.ReadFile(parts[0])), must.Get(os.OpenFile(parts[0], os.O_WRONLY, 0))
		defer file.Close()
		noticed := 0
		for i, b := range good {
			must.Get(file.WriteAt([]byte{b ^ 1<<(i%8)}, int64(i)))
			l := New(c, 1<<20)
			p, err := l.Plan(t.Context(), protocol.Request{Dataset: "d", Filter: "id * len(words) == id + id and len(pair) == 2 and id < 12 and id >= 0"})
			if errors.Is(err, fault.Damaged) {
				noticed++
			} else if err != nil {
				t.Fatal(err)
			} else if rows, err := p.Rows(t.Context()); err != nil || rows != 12 {
				t.Fatalf("with byte %d flipped: %v, or other rows", i, err)
			}
			l.Close()
			must.Get(file.WriteAt([]byte{b}, int64(i)))
		}
		if noticed == 0 || noticed == len(good) {
			t.Errorf("%s: the plan read %d bytes of %d", compression, noticed, len(good))
		}
	}
}

func TestMemoryAndDiskNeverChangeAByteOfAPlannedEpoch(t *testing.T) {
	const window = 3 << 10
	plain, _ := newDataset(t, 40, 20)
	packed, _ := newStoredAs(t, 40, 20, "zstd", 8*window)
	roomy, tight := newLoader(t, plain, 1<<30), newLoader(t, packed, 256<<10)
	var streams errgroup.Group
	for _, r := range []protocol.Request{
		{Dataset: "d", Filter: "id % 3 == 0", BatchSize: 7},
		{Dataset: "d", Weights: "id", EpochLength: 1500, BatchSize: 7},
		{Dataset: "d", EpochLength: 2000, BatchSize: 7},
		{Dataset: "d", NGram: &protocol.NGram{Length: 3}, BatchSize: 4},
		{Dataset: "d", Pack: &protocol.Pack{Column: "words", Length: 5, Cut: true}, BatchSize: 4},
		{Mix: []protocol.Source{{Dataset: "d", Weight: 1, Filter: "id < 100"}, {Dataset: "d", Weight: 2}}, BatchSize: 7},
	} {
		for shard := range 2 {
			asked := r
			asked.Shards, asked.Shard, asked.ShuffleWindow = 2, shard, window
			streams.Go(func() error {
				got, err := bytesOf(t, tight, asked)
				if err == nil && (len(got) == 0 || !bytes.Equal(got, must.Get(bytesOf(t, roomy, asked)))) {
					return errors.New(string(asked.Ticket()) + " differs")
				}
				return err
			})
		}
	}
	if err := streams.Wait(); err != nil {
		t.Error(err)
	}
}

// Each run plans a new epoch, so only the results that all epochs share come from the memo.
func BenchmarkPlanAnEpoch(b *testing.B) {
	c, _ := cacheLines(b, 1, 100_000, "none", 0, func(i int) string {
		return `{"label":` + "123"[i%7%3:][:1] + `,"tokens":[1` + strings.Repeat(",1", i*i%61) + "]}"
	})
	l := newLoader(b, c, 1<<30)
	for name, keys := range map[string]string{
		"plain":      `"batch_size":32`,
		"balance":    `"balance":"label"`,
		"pack":       `"pack":{"column":"tokens","length":512}`,
		"max_tokens": `"max_tokens":{"column":"tokens","budget":2048}`,
	} {
		r := must.Get(protocol.ParseRequest([]byte(`{"dataset":"d",` + keys + `}`)))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r.Epoch++
				must.Get(l.Plan(b.Context(), r))
			}
		})
	}
}
