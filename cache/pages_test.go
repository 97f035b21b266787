package cache_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/storage/storagetest"
	"github.com/flightsrv/flightsrv/protocol"
)

// smallPages gives every manifest pages, and every part a record page and an index page of its own.
var smallPages = cache.Paging{PageRecords: 1, IndexPages: 1}

// bucketOf returns a cache that holds some parts, each with up to maxBlocks blocks of random sizes.
func bucketOf(t *testing.T, count, maxBlocks int) (*cache.Cache, []cache.Part) {
	c, random := cache.OpenOn(&storagetest.Memory{}, t.TempDir()), rand.New(rand.NewPCG(1, 2))
	parts := make([]cache.Part, count)
	for i := range parts {
		p := partOf(fmt.Sprint(i))
		p.TailCRC, p.Blocks, p.Compression = random.Uint32(), []part.Block{}, []part.Compression{part.None, part.Zstd}[i%2]
		for range random.IntN(maxBlocks + 1) {
			size := func() int64 { return 1 + random.Int64N(1<<random.IntN(34)) }
			b := part.Block{Rows: size(), Bytes: size(), Size: size(), TableSize: size(), TableCRC: random.Uint32(), DirectoriesCRC: random.Uint32()}
			p.Blocks, p.Rows = append(p.Blocks, b), p.Rows+b.Rows
		}
		parts[i] = p
		must.Get(0, c.Store().Save(t.Context(), "parts/"+p.FileName(), fmt.Append(nil, i)))
	}
	return c, parts
}

func publishParts(t *testing.T, c *cache.Cache, parts []cache.Part) *cache.Dataset {
	draft := c.NewDraft(t.Context())
	defer draft.Discard()
	must.Get(0, draft.Share(t.Context(), parts))
	d, _, err := draft.Publish(t.Context(), nil, parts, protocol.Origin{})
	return must.Get(c.Load(t.Context(), must.Get(d, err).ID))
}

func countPages(t *testing.T, c *cache.Cache) int {
	return len(must.Get(c.Store().List(t.Context(), "pages/")))
}

func TestAManifestGivesBackItsRecords(t *testing.T) {
	for _, paging := range []cache.Paging{{Above: 1 << 20}, smallPages, {PageRecords: 40, IndexPages: 4}} {
		c, parts := bucketOf(t, 300, 9)
		c.SetPaging(paging)
		d := publishParts(t, c, parts)
		if got := must.Get(c.LoadManifest(t.Context(), d)); !reflect.DeepEqual(got.Parts(), parts) || (countPages(t, c) == 0) != (paging.Above > 0) {
			t.Fatalf("%+v: other parts came back, from %d pages", paging, countPages(t, c))
		}
		var want []part.BlockRef
		for i, p := range parts {
			for j := range p.Blocks {
				want = append(want, part.BlockRef{Part: &parts[i], Index: j})
			}
		}
		var all []int
		index := must.Get(c.NewPageCache(1000).Index(t.Context(), &d.Groups[0], func(rows, bytes int64) {
			if b := want[len(all)].Block(); rows != b.Rows || bytes != b.Bytes {
				t.Errorf("%+v: block %d has %d rows and %d bytes, want %+v", paging, len(all), rows, bytes, b)
			}
			all = append(all, len(all))
		}))
		if !reflect.DeepEqual(must.Get(index.Find(t.Context(), all...)), want) {
			t.Errorf("%+v: the index finds other blocks", paging)
		}
	}
}

func TestOnlyALargeManifestHasPages(t *testing.T) {
	c, parts := bucketOf(t, 1, 0)
	for _, blocks := range []int{1<<15 - 1, 1 << 15} {
		parts[0].Blocks = make([]part.Block, blocks)
		if publishParts(t, c, parts); (countPages(t, c) > 0) != (blocks == 1<<15) {
			t.Errorf("a part of %d blocks gives %d pages", len(parts[0].Blocks), countPages(t, c))
		}
	}
}

func TestGrowthWritesFewPages(t *testing.T) {
	c, parts := bucketOf(t, 5003, 62)
	added, parts := parts[:3], parts[3:]
	first := publishParts(t, c, parts)
	pages := countPages(t, c)
	for i, at := range []int{0, 2500, len(parts) + 2} {
		before := countPages(t, c)
		parts = slices.Insert(slices.Clone(parts), at, added[i])
		if publishParts(t, c, parts); countPages(t, c)-before > 8 || pages < 120 {
			t.Errorf("a part at %d adds %d pages to %d", at, countPages(t, c)-before, pages)
		}
	}
	all := countPages(t, c)
	must.Get(c.Remove(t.Context(), string(first.ID)))
	if whole(t, c); countPages(t, c) >= all {
		t.Error("the pages that only a removed version had are still there")
	}
}

func TestOpeningReadsNoRecordPage(t *testing.T) {
	c, parts := bucketOf(t, protocol.MaxFileURLs+1, 3)
	id := publishParts(t, c, parts).ID
	var loads atomic.Int64
	c.Hook(func(_, name string, call func() error) error {
		if strings.HasPrefix(name, "pages/") {
			loads.Add(1)
		}
		return call()
	})
	must.Get(c.List(t.Context()))
	if d := must.Get(c.Inspect(t.Context(), string(id))); loads.Load() > 0 || d.FileURLs != nil || d.UnlistedFiles.Count != len(parts) {
		t.Errorf("%d pages were read for %d URLs and %+v", loads.Load(), len(d.FileURLs), d.UnlistedFiles)
	}
	index := must.Get(c.NewPageCache(1<<20).Index(t.Context(), &must.Get(c.Load(t.Context(), id)).Groups[0], func(_, _ int64) {}))
	if n := loads.Swap(0); n > 4 {
		t.Errorf("opening read %d pages", n)
	}
	must.Get(index.Find(t.Context(), 0, 1, 20_000))
	if must.Get(index.Find(t.Context(), 20_000)); loads.Load() != 2 {
		t.Errorf("blocks of two pages took %d reads", loads.Load())
	}
}

func TestTheFilesOfAnyDatasetCanBeListed(t *testing.T) {
	for _, paging := range []cache.Paging{{Above: 1 << 20}, {PageRecords: 1024, IndexPages: 4}} {
		c, parts := bucketOf(t, protocol.MaxFileURLs+1, 0)
		c.SetPaging(paging)
		q := protocol.FileQuery{Dataset: string(publishParts(t, c, parts).ID)}
		var urls []string
		for more := true; more; more = q.Cursor > 0 {
			list := must.Get(c.Files(t.Context(), q))
			urls, q.Cursor = append(urls, list.FileURLs...), list.Next
		}
		if !slices.EqualFunc(urls, parts, func(url string, p cache.Part) bool { return strings.HasSuffix(url, p.FileName()) }) {
			t.Errorf("%+v: %d URLs, which are not those of the %d parts", paging, len(urls), len(parts))
		}
		if listed := must.Get(c.Inspect(t.Context(), q.Dataset)).FileURLs; slices.Equal(listed, urls) != (paging.Above > 0) {
			t.Errorf("%+v: the description lists %d files", paging, len(listed))
		}
		for _, bad := range []protocol.FileQuery{{Group: 1}, {Group: -1}, {Cursor: 99}, {Cursor: -1}} {
			bad.Dataset = q.Dataset
			if _, err := c.Files(t.Context(), bad); !errors.Is(err, fault.Invalid) {
				t.Errorf("%+v gave %v", bad, err)
			}
		}
	}
}

func TestADamagedPageIsFoundAndMended(t *testing.T) {
	c := open(t)
	c.SetPaging(smallPages)
	d := must.Get(warm(t, c, "d", "one", "two"))
	before := census(t, c)
	pages := must.Get(filepath.Glob(filepath.Join(c.Location(), "pages", "*")))
	if len(pages) != 4 {
		t.Fatalf("the cache holds %s", before)
	}
	for _, page := range pages {
		for _, isMissing := range []bool{false, true} {
			data := must.Get(os.ReadFile(page))
			data[len(data)-1]++
			if write(t, page, string(data)); isMissing {
				must.Get(0, os.Remove(page))
			}
			if _, err := c.Inspect(t.Context(), "d"); !errors.Is(err, fault.Damaged) || !strings.Contains(err.Error(), filepath.Base(page)) {
				t.Errorf("inspect gave %v", err)
			}
			if found := must.Get(c.Verify(t.Context(), "", nil)).Damage; len(found) != 1 || !strings.HasSuffix(page, found[0].File) || !slices.Equal(found[0].Names, []string{"d"}) {
				t.Errorf("verify found %+v", found)
			}
			if _, _ = c.Collect(t.Context(), cache.Policy{}); !strings.Contains(census(t, c), "parts:2") {
				t.Fatalf("after gc, the cache holds %s", census(t, c))
			}
			if again := must.Get(warm(t, c, "d", "one", "two")); again.ID != d.ID || census(t, c) != before {
				t.Errorf("after another conversion, the cache holds %s, want %s", census(t, c), before)
			}
			whole(t, c, "d")
		}
	}
	must.Get(0, os.Remove(pages[0]))
	must.Get(c.Remove(t.Context(), "d"))
	if must.Get(c.Collect(t.Context(), cache.Policy{})); census(t, c) != "" {
		t.Errorf("a damaged dataset leaves %s", census(t, c))
	}
}

// The encoding of pages and the places where they end decide ids, which must not change between releases.
func TestALargeDatasetKeepsItsID(t *testing.T) {
	c, parts := bucketOf(t, 3000, 62)
	if id := publishParts(t, c, parts).ID; id != "4a488ab9f8ecbeb6623c8187f7ed2e799ca4401b0f44ef84fdefed5eda539721" {
		t.Errorf("its id is %s", id)
	}
}

func TestSpilledBlocksComeBack(t *testing.T) {
	c, parts := bucketOf(t, 50, 9)
	c.SetPaging(cache.Paging{Above: 100, PageRecords: 40, IndexPages: 4})
	key, again := cache.NewKey([]byte("unit")), cache.NewKey([]byte("again"))
	draft := c.NewDraft(t.Context())
	defer draft.Discard()
	must.Get(0, draft.SaveUnit(t.Context(), key, cache.Unit{Parts: parts}))
	reused := must.Get(draft.Reuse(t.Context(), []cache.Key{key}))[0]
	if reused.Parts[0].Spilled != nil || !slices.ContainsFunc(reused.Parts[45:], func(p cache.Part) bool { return p.Blocks == nil }) {
		t.Fatal("only the later parts should be spilled")
	}
	must.Get(0, draft.SaveUnit(t.Context(), again, reused))
	reused = must.Get(draft.Reuse(t.Context(), []cache.Key{again}))[0]
	for _, first := range []int{0, 45} { // with pages, and without
		d, _, err := draft.Publish(t.Context(), nil, reused.Parts[first:], protocol.Origin{})
		if must.Get(d, err).ID != publishParts(t, c, parts[first:]).ID {
			t.Errorf("the parts from %d give another dataset", first)
		}
	}
}
