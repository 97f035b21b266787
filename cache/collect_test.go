package cache_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/storage/storagetest"
)

func TestWhatAPolicyEvicts(t *testing.T) {
	size, hours := func(n int64) *int64 { return &n }, func(n time.Duration) *time.Duration { return new(n * time.Hour) }
	for _, c := range []struct {
		policy        cache.Policy
		deleted, kept string
		left          int64
	}{
		{cache.Policy{}, "", "", 25},
		{cache.Policy{MaxSize: size(25)}, "", "", 25},
		{cache.Policy{MaxSize: size(24)}, "b:evicted", "", 20}, // v1 is older, but would free nothing
		{cache.Policy{MaxSize: size(19)}, "v1:evicted b:evicted v2:evicted", "", 10},
		{cache.Policy{MaxSize: size(0)}, "v1:evicted b:evicted v2:evicted a:evicted", "pinned:pinned", 5},
		{cache.Policy{MaxSize: size(0), SpareNewest: true}, "v1:evicted b:evicted v2:evicted", "pinned:pinned a:recent", 10},
		{cache.Policy{OlderThan: hours(3)}, "v1:unused b:unused", "pinned:pinned", 20},
		{cache.Policy{OlderThan: hours(4), MaxSize: size(20)}, "v1:unused b:evicted", "pinned:pinned", 20},
	} {
		synctest.Test(t, func(t *testing.T) {
			process, _ := place(t, "bucket")
			for _, step := range []string{"a aaaaa", "pinned ppppp", "v1 11111", "b bbbbb", "v2 11111 22222", "a aaaaa"} {
				words := strings.Fields(step)
				if d := must.Get(warm(t, process(), words[0], words[1:]...)); words[0] == "pinned" {
					must.Get(0, process().Pin(t.Context(), d.ID))
				}
				time.Sleep(time.Hour)
			}
			before := census(t, process())
			preview := must.Get(process().Preview(t.Context(), c.policy))
			if preview.DryRun = !preview.DryRun; census(t, process()) != before {
				t.Error("the preview has deleted something")
			}
			done := must.Get(process().Collect(t.Context(), c.policy))
			if named(done.Deleted) != c.deleted || named(done.Kept) != c.kept || done.Bytes != c.left || done.Freed != 25-c.left {
				t.Errorf("got %+v, want %+v", done, c)
			}
			if !reflect.DeepEqual(preview, done) || must.Get(process().Size(t.Context())) != c.left {
				t.Errorf("the preview was %+v, and the outcome %+v", preview, done)
			}
			whole(t, process(), "pinned")
		})
	}
}

func TestFilesThatAreNotOursStay(t *testing.T) {
	c, hash := open(t), strings.Repeat("ab", 32)
	must.Get(warm(t, c, "d", "rows"))
	foreign := []string{"notes.txt", "parts/" + hash, "parts/" + hash + ".parquet.bak", "parts/" + strings.ToUpper(hash) + ".parquet",
		"parts/" + hash + ".parquet/inside", "parts/more/" + hash + ".parquet", "staging/" + uuid.NewString(), "leases/" + uuid.NewString() + ".pdf"}
	for _, folder := range strings.Fields("claims collectors damaged doomed index jobs keys leases manifests names origins parts pins refs scopes staging units uses") {
		foreign = append(foreign, folder+"/mine.parquet", folder+"/.DS_Store")
	}
	for _, file := range foreign {
		write(t, filepath.Join(c.Location(), file), "mine")
		must.Get(0, os.Chtimes(filepath.Join(c.Location(), file), time.Time{}, time.Unix(0, 0)))
	}
	c.Index().Put(map[string][]byte{"so that": []byte("the index is emptied")})
	if done := must.Get(c.Collect(t.Context(), evictAll)); named(done.Deleted) != "d:evicted" || done.Leftovers != 0 {
		t.Errorf("got %+v", done)
	}
	for _, file := range foreign {
		must.Get(os.Stat(filepath.Join(c.Location(), file)))
	}

	other := open(t) // a folder that was never a cache
	write(t, filepath.Join(other.Location(), "parts", hash+".parquet"), "theirs")
	write(t, filepath.Join(other.Location(), "keys", hash), "theirs")
	write(t, filepath.Join(other.Location(), "leases", uuid.NewString()), "theirs")
	must.Get(0, os.Chtimes(must.Get(filepath.Glob(filepath.Join(other.Location(), "leases", "*")))[0], time.Time{}, time.Unix(0, 0)))
	if must.Get(other.Collect(t.Context(), evictAll)); census(t, other) != "keys:1 leases:1 parts:1" {
		t.Errorf("it is left with %s", census(t, other))
	}
}

func TestDoubtStopsACollection(t *testing.T) {
	for _, folder := range []string{"manifests", "names"} {
		c := open(t)
		must.Get(warm(t, c, "d", "rows"))
		before := census(t, c)
		write(t, must.Get(filepath.Glob(filepath.Join(c.Location(), folder, "*")))[0], "rot")
		if _, err := c.Collect(t.Context(), evictAll); !errors.Is(err, fault.Damaged) || census(t, c) != before {
			t.Errorf("with one of the %s damaged: %v, leaving %s", folder, err, census(t, c))
		}
		if v := must.Get(c.Verify(t.Context(), "", nil)); len(v.Damage) != 1 || !strings.HasPrefix(v.Damage[0].File, folder) {
			t.Errorf("got %+v", v)
		}
		must.Get(warm(t, c, "d", "rows"))
		whole(t, c, "d")
	}
}

func TestAFailedListingStopsACollection(t *testing.T) {
	for _, folder := range strings.Fields("claims collectors damaged doomed keys leases manifests names parts pins staging units uses") {
		s := &storagetest.Memory{}
		c, blind := cache.OpenOn(s, t.TempDir()), cache.OpenOn(s, t.TempDir())
		must.Get(warm(t, c, "d", "rows"))
		before := census(t, c)
		blind.Hook(func(op, name string, call func() error) error {
			if op == "list" && name == folder+"/" {
				return errInjected
			}
			return call()
		})
		if _, err := blind.Collect(t.Context(), evictAll); !errors.Is(err, errInjected) || census(t, c) != before {
			t.Errorf("without %s: %v, leaving %s", folder, err, census(t, c))
		}
	}
}

func TestNoFlipInANameCostsItsDataset(t *testing.T) {
	s := &storagetest.Memory{}
	c := cache.OpenOn(s, t.TempDir())
	d := must.Get(warm(t, c, "", "rows"))
	must.Get(0, c.ApplyNaming(t.Context(), d.ID, cache.Naming{Name: "prod", Pin: true}))
	file := must.Get(s.List(t.Context(), "names/"))[0].Name
	good := must.Get(s.Load(t.Context(), file))
	for i := range good {
		bad := bytes.Clone(good)
		bad[i] ^= 1
		must.Get(0, s.Save(t.Context(), file, bad))
		_, removeErr := c.Remove(t.Context(), string(d.ID))
		_, collectErr := c.Collect(t.Context(), evictAll)
		if !errors.Is(removeErr, fault.Damaged) || !errors.Is(collectErr, fault.Damaged) || c.CheckCached(t.Context(), d.ID) != nil {
			t.Fatalf("with byte %d flipped: %v, and %v", i, removeErr, collectErr)
		}
	}
}

// Amazon's times are whole seconds, so either of two datasets may be the one that was used last.
func TestATieForTheNewestSparesBoth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		must.Get(warm(t, process(), "old", "old"))
		time.Sleep(time.Second)
		must.Get(warm(t, process(), "a", "a"))
		must.Get(warm(t, process(), "b", "b"))
		if done := must.Get(process().Collect(t.Context(), cache.Policy{MaxSize: new(int64(0)), SpareNewest: true})); named(done.Deleted) != "old:evicted" {
			t.Errorf("got %+v", done)
		}
	})
}

type withoutAbort struct {
	storagetest.Memory
	err error
}

func (s *withoutAbort) AbortUploads(context.Context, string) error { return s.err }

func TestAStoreThatCannotListUploadsIsCollected(t *testing.T) {
	s := &withoutAbort{err: fault.Outage}
	c := cache.OpenOn(s, t.TempDir())
	must.Get(warm(t, c, "d", "rows"))
	must.Get(0, s.Touch(t.Context(), "claims/"+uuid.NewString()+"."+partOf("of a dead writer").SHA256))
	before := census(t, c)
	if _, err := c.Collect(t.Context(), evictAll); !errors.Is(err, fault.Outage) || census(t, c) != before {
		t.Errorf("an outage, which may pass, gave %v and left %s", err, census(t, c))
	}
	s.err = errInjected
	if _, err := c.Collect(t.Context(), evictAll); err != nil || census(t, c) != "" {
		t.Errorf("%v, leaving %s", err, census(t, c))
	}
}
