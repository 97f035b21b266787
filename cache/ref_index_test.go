package cache_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/storagetest"
)

// versionedBucket gives names and keys a version that follows from their bytes, as S3 does.
type versionedBucket struct{ storagetest.Memory }

func (b *versionedBucket) List(ctx context.Context, folder string) ([]storage.Entry, error) {
	entries, err := b.Memory.List(ctx, folder)
	for i := 0; i < len(entries) && (folder == "names/" || folder == "keys/"); i++ {
		data, _ := b.Load(ctx, entries[i].Name)
		entries[i].Version = partOf(string(data)).SHA256
	}
	return entries, err
}

func (b *versionedBucket) Open(ctx context.Context, file storage.Entry, offset, length int64) (io.ReadCloser, error) {
	data, err := b.Load(ctx, file.Name)
	if err != nil || file.Version == "" {
		return b.Memory.Open(ctx, file, offset, length)
	} else if file.Version != partOf(string(data)).SHA256 {
		return nil, storage.ErrChanged
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(data), offset, length)), nil
}

// asOlderRelease makes a process behave as one that knows nothing of scopes, the index of references or the marks of use.
// So it waits for every collector, and announces nothing as a collector.
func asOlderRelease(c *cache.Cache) *cache.Cache {
	c.Hook(func(_, name string, call func() error) error {
		if slices.ContainsFunc([]string{"scopes/", "refs/", ".unstreamed", ".superseded"}, func(s string) bool { return strings.Contains(name, s) }) {
			if strings.HasPrefix(name, "scopes/") && name != "scopes/" {
				return errInjected
			}
			return nil
		}
		return call()
	})
	return c
}

func countReads(c *cache.Cache) *atomic.Int64 {
	var reads atomic.Int64
	c.Hook(func(op, _ string, call func() error) error {
		if slices.Contains([]string{"load", "open", "stat", "list"}, op) {
			reads.Add(1)
		}
		return call()
	})
	return &reads
}

func fill(t *testing.T, c *cache.Cache, from, to int) {
	for i := from; i < to; i++ {
		must.Get(warm(t, c, fmt.Sprint("d", i), "common", fmt.Sprint("own ", i)))
	}
}

func has(t *testing.T, c *cache.Cache, text string) bool {
	_, err := c.Store().Stat(t.Context(), "parts/"+partOf(text).FileName())
	return err == nil
}

func TestRemovingOneAmongManyTakesFewRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		remove := func(i int) int64 {
			t.Helper()
			c := process()
			reads := countReads(c)
			if r := must.Get(c.Remove(t.Context(), fmt.Sprint("d", i))); !r.Deleted || has(t, process(), fmt.Sprint("own ", i)) || !has(t, process(), "common") {
				t.Fatalf("got %+v", r)
			}
			return reads.Load()
		}
		fill(t, process(), 0, 127) // the most that the index can lack
		if reads := remove(0); reads >= 100 {
			t.Errorf("%d reads", reads)
		}
		fill(t, asOlderRelease(process()), 200, 250)
		if first, second := remove(200), remove(201); first < 150 || second >= 100 {
			t.Errorf("after an older release has written, %d reads and then %d", first, second)
		}
		whole(t, process(), "d1", "d202")

		must.Get(process().Collect(t.Context(), evictAll))
		for _, folder := range []string{"refs/", "units/", "uses/", "origins/", "scopes/"} {
			if left := must.Get(process().Store().List(t.Context(), folder)); len(left) > 0 {
				t.Errorf("it leaves %d files in %s", len(left), folder)
			}
		}
	})
}

// The clock stands still, so only a file's version shows that it has changed.
func TestTheIndexIsNeverTakenForCurrent(t *testing.T) {
	for what, change := range map[string]func(*testing.T, *cache.Cache){
		"a new dataset": func(t *testing.T, c *cache.Cache) { must.Get(warm(t, c, "kept", "stale", "more")) },
		"a new name":    func(t *testing.T, c *cache.Cache) { must.Get(warm(t, c, "third", "shared", "stale")) },
		"a moved name":  func(t *testing.T, c *cache.Cache) { must.Get(warm(t, c, "kept", "shared", "stale")) },
		"a damaged index": func(t *testing.T, c *cache.Cache) {
			must.Get(warm(t, c, "kept", "stale"))
			must.Get(0, c.SaveRefIndex(t.Context()))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			process, _ := place(t, "bucket")
			populate(t, process())
			if s := process().Store(); what == "a damaged index" {
				change(t, process())
				saved := must.Get(s.Load(t.Context(), "refs/index"))
				must.Get(0, s.Save(t.Context(), "refs/index", bytes.ReplaceAll(saved, []byte(`"refs":"`), []byte(`"refs":"AAAA`))))
			} else {
				change(t, asOlderRelease(process()))
			}
			if must.Get(process().Remove(t.Context(), "old")); !has(t, process(), "stale") {
				t.Errorf("it has missed %s", what)
			}
			whole(t, process(), "kept")
		})
	}
}

func TestANameThatMovesBackIsNotIndexedWrongly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		a, b := must.Get(warm(t, process(), "a", "a")), must.Get(warm(t, process(), "b", "b"))
		name(t, process(), a, "moving")
		indexer := process()
		indexer.Hook(func(op, file string, call func() error) error {
			err := call()
			if op == "list" && file == "names/" {
				name(t, process(), b, "moving")
			}
			return err
		})
		must.Get(0, indexer.SaveRefIndex(t.Context()))
		name(t, process(), a, "moving")
		if r := must.Get(process().Remove(t.Context(), "a")); r.Deleted {
			t.Errorf("got %+v", r)
		}
	})
}

func TestRemovingSparesThePiecesOfARunningMapInALargeBucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		fill(t, process(), 0, 50)
		must.Get(0, mapOver(t, process(), "d0", "mapped", "piece"))
		defer must.Get(process().HoldPieces(t.Context(), function))()
		if r := must.Get(process().Remove(t.Context(), "mapped")); !r.Deleted || !hasPiece(t, process(), "piece") {
			t.Errorf("got %+v", r)
		}
	})
}
