package stream

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

var smallPages = cache.Paging{PageRecords: 16, IndexPages: 4}

// tinyBlocks stores a column that holds each row's index times a factor, in parts and blocks of random sizes.
func tinyBlocks(t *testing.T, draft *cache.Draft, column string, rows, factor int, c part.Compression) (g cache.Group) {
	var table columntest.Table
	table.Add(columntest.Field(column, schema.Int64, 0), rows, func(row int) any { return binary.LittleEndian.AppendUint64(nil, uint64(row*factor)) })
	random := rand.New(rand.NewPCG(uint64(factor), 0))
	for first, end := 0, 0; first < rows; first = end {
		end = min(first+1+random.IntN(60), rows)
		p := table.Slice(first, end).Write(t, 4+random.IntN(12), c)
		f := must.Get(draft.Stage())
		must.Get(f.Write(p.Data))
		must.Get(0, draft.FinishPart(t.Context(), f, p.Info))
		g.Fields, g.Parts = p.Fields, append(g.Parts, p.Info)
	}
	return g
}

// twoGroups caches the dataset "d", whose groups are cut at different rows.
func twoGroups(t *testing.T, paging cache.Paging, second part.Compression) *cache.Cache {
	c := must.Get(cache.Open(t.Context(), t.TempDir(), cache.Options{DiskDir: t.TempDir()}))
	c.SetPaging(paging)
	draft := c.NewDraft(t.Context())
	defer draft.Discard()
	m := cache.NewManifest([]string{"id", "triple"}, tinyBlocks(t, draft, "id", 2000, 1, part.None), tinyBlocks(t, draft, "triple", 2000, 3, second))
	d, _, err := draft.PublishManifest(t.Context(), m, protocol.Origin{})
	must.Get(0, c.ApplyNaming(t.Context(), must.Get(d, err).ID, cache.Naming{Name: "d"}))
	return c
}

func streamed(t *testing.T, l *Loader, keys string) (sent []byte, err error) {
	err = l.Stream(t.Context(), must.Get(protocol.ParseRequest([]byte(`{"dataset":"d","batch_size":100,`+keys+`}`))), sinkFunc(func(b Batch) error {
		sent = append(sent, b.Body...)
		b.Release()
		return nil
	}))
	return sent, err
}

func TestPagesChangeNoBatch(t *testing.T) {
	for _, compression := range []part.Compression{part.None, part.Zstd} {
		plain := newLoader(t, twoGroups(t, cache.Paging{Above: 1 << 20}, compression), 1<<30)
		paged := newLoader(t, twoGroups(t, smallPages, compression), 1<<30)
		for _, keys := range []string{
			`"shuffle":false`, `"seed":1`, `"shuffle_window":2000,"shards":3,"shard":1`, `"shuffle_window":2000,"order":2,"replicas":1`,
			`"filter":"triple > 900 and id < 1800"`, `"rows":[1999,0,700,700]`, `"row_groups":[]`,
		} {
			if want := must.Get(streamed(t, plain, keys)); len(want) == 0 || !bytes.Equal(must.Get(streamed(t, paged, keys)), want) {
				t.Errorf("%q, %s: the batches differ", compression, keys)
			}
		}
		if !must.Get(paged.Preload(t.Context(), "d", func(int64) {})) {
			t.Error("the dataset does not fit")
		}
	}
}

func TestAPeekNeedsOnlyTheFirstPages(t *testing.T) {
	c := twoGroups(t, smallPages, part.None)
	l, id := newLoader(t, c, 1<<30), must.Get(c.Resolve(t.Context(), "d"))
	if head := must.Get(c.Head(t.Context(), must.Get(c.Load(t.Context(), id)), 300)); head.Rows < 300 || head.Rows > 1500 {
		t.Errorf("the head has %d of 2000 rows", head.Rows)
	}
	var row uint64
	err := l.Peek(t.Context(), id, []string{"triple"}, 300, 1<<20, sinkFunc(func(b Batch) error {
		defer b.Release()
		if got := binary.LittleEndian.Uint64(b.Body); got != 3*row {
			t.Errorf("row %d has %d", row, got)
		}
		row++
		return nil
	}))
	if err != nil || row != 300 {
		t.Errorf("after %d rows: %v", row, err)
	}
}

func TestADamagedPageEndsAStream(t *testing.T) {
	c := twoGroups(t, smallPages, part.None)
	want := must.Get(streamed(t, newLoader(t, c, 1<<30), `"shuffle":false`))
	pages := must.Get(filepath.Glob(filepath.Join(c.Location(), "pages", "*")))
	if len(pages) < 20 {
		t.Fatalf("only %d pages", len(pages))
	}
	for _, page := range pages {
		good, l := must.Get(os.ReadFile(page)), New(c, 1<<30)
		must.Get(0, os.WriteFile(page, good[1:], 0o666))
		if got, err := streamed(t, l, `"shuffle":false`); !errors.Is(err, fault.Damaged) || !strings.Contains(err.Error(), filepath.Base(page)) || !bytes.HasPrefix(want, got) {
			t.Errorf("after %d bytes: %v", len(got), err)
		}
		must.Get(0, os.WriteFile(page, good, 0o666))
		if !bytes.Equal(must.Get(streamed(t, l, `"shuffle":false`)), want) {
			t.Error("the mended page gives other batches")
		}
		l.Close()
	}
}

func TestStreamsShareADatasetThatExceedsItsBudget(t *testing.T) {
	c := twoGroups(t, smallPages, part.None)
	draft := c.NewDraft(t.Context())
	defer draft.Discard()
	g := tinyBlocks(t, draft, "id", 10, 5, part.None)
	other, _, err := draft.Publish(t.Context(), g.Fields, g.Parts, protocol.Origin{})
	must.Get(other, err)
	l, opened := newLoader(t, c, 1<<10), make([]*plan.Dataset, 8)
	var all sync.WaitGroup
	for i := range opened {
		all.Go(func() {
			opened[i] = must.Get(l.Planner.Open(t.Context(), "d"))
			must.Get(l.Planner.Open(t.Context(), string(other.ID)))
		})
	}
	if all.Wait(); len(slices.Compact(opened)) != 1 {
		t.Error("it was loaded more than once")
	}
}

func TestABlockSetNumbersBlocksAsTheyCome(t *testing.T) {
	random, set := rand.New(rand.NewPCG(1, 2)), newBlockSet(3)
	for round := range 50 {
		set.clear()
		var want []int
		for range random.IntN(20 * (round + 1)) {
			block := random.IntN(300) << random.IntN(12)
			if !slices.Contains(want, block) {
				want = append(want, block)
			}
			if got := int(set.add(block)); got != slices.Index(want, block) {
				t.Fatalf("block %d is number %d of %v", block, got, want)
			}
		}
		if !slices.Equal(set.list, want) {
			t.Fatalf("got %v, want %v", set.list, want)
		}
	}
}

func TestAStreamForgetsOldBlocks(t *testing.T) {
	known, first := knownBlocks{limit: 10}, &knownBlock{}
	known.put(0, first)
	for block := 1; block < 1000; block++ {
		if known.put(block, &knownBlock{}); known.get(0) != first || len(known.newer)+len(known.older) > 20 {
			t.Fatalf("after %d blocks, it has %d and %d, and the one in use is %p", block, len(known.newer), len(known.older), known.get(0))
		}
	}
}
