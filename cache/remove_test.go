package cache_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"testing"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

func name(t *testing.T, c *cache.Cache, d *cache.Dataset, names ...string) {
	t.Helper()
	for _, n := range names {
		if err := c.ApplyNaming(t.Context(), d.ID, cache.Naming{Name: n}); err != nil {
			t.Fatal(err)
		}
	}
}

func hasPart(c *cache.Cache, d *cache.Dataset) bool {
	_, err := os.Stat(filepath.Join(c.Location(), "parts", must.Get(c.PartsOf(d))[0].FileName()))
	return err == nil
}

func TestADatasetGoesWithItsLastName(t *testing.T) {
	c := open(t)
	d := dataset(t, c, "rows")
	id := string(d.ID)
	name(t, c, d, "a", "b")
	must.Get(record(t, c, cache.NewKey(nil), d))
	for _, step := range []struct {
		reference string
		want      protocol.Removal
	}{
		{id[:8], protocol.Removal{ID: id, KeptBy: []string{"a", "b"}}},
		{"a", protocol.Removal{ID: id, Name: "a", KeptBy: []string{"b"}}},
		{"b", protocol.Removal{ID: id, Name: "b", Deleted: true}},
	} {
		if got := must.Get(c.Remove(t.Context(), step.reference)); !reflect.DeepEqual(got, step.want) || hasPart(c, d) == got.Deleted {
			t.Errorf("Remove(%q) = %+v, want %+v", step.reference, got, step.want)
		}
	}
	if left := must.Get(filepath.Glob(filepath.Join(c.Location(), "*", "*"))); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	for _, reference := range []string{"b", id} {
		if _, err := c.Remove(t.Context(), reference); !errors.Is(err, fault.NotFound) {
			t.Errorf("removing %q again gave %v", reference, err)
		}
	}
	if err := c.ApplyNaming(t.Context(), d.ID, cache.Naming{Name: "late"}); !errors.Is(err, fault.NotFound) {
		t.Errorf("naming a deleted dataset gave %v", err)
	}
}

func TestASharedPartStays(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		c := open(t)
		d := dataset(t, c, "rows")
		draft := c.NewDraft(t.Context())
		other, _, err := draft.Publish(t.Context(), []schema.Field{{Name: "x"}}, must.Get(c.PartsOf(d)), protocol.Origin{})
		draft.Discard()
		if must.Get(other, err); damaged {
			write(t, filepath.Join(c.Location(), "manifests", string(other.ID)+".json"), "rot")
		}
		if r := must.Get(c.Remove(t.Context(), string(d.ID))); !r.Deleted || !hasPart(c, d) {
			t.Errorf("damaged=%t: %+v, and the part is there: %t", damaged, r, hasPart(c, d))
		}
	}
}

func TestTheLastReaderDeletes(t *testing.T) {
	for _, wantedAgain := range []bool{false, true} {
		c := open(t)
		d := dataset(t, c, "rows")
		first, second := must.Get(c.Hold(t.Context(), d.ID)), must.Get(c.Hold(t.Context(), d.ID))
		if must.Get(c.Remove(t.Context(), string(d.ID))).Deleted || first() || !hasPart(c, d) {
			t.Fatal("deleted under a reader")
		}
		if wantedAgain {
			dataset(t, c, "rows")
		}
		if deleted := second(); deleted == wantedAgain || hasPart(c, d) != wantedAgain {
			t.Errorf("wantedAgain=%t: deleted=%t", wantedAgain, deleted)
		}
	}
}

func TestRemovingNeverBreaksARacingPublication(t *testing.T) {
	c := open(t)
	for range 50 {
		d := dataset(t, c, "rows")
		var racers sync.WaitGroup
		racers.Go(func() { must.Get(c.Remove(t.Context(), string(d.ID))) })
		racers.Go(func() { dataset(t, c, "rows") })
		racers.Wait()
		if c.CheckCached(t.Context(), d.ID) == nil && !hasPart(c, d) {
			t.Fatal("a manifest lacks its part")
		}
	}
}

func TestAPinUnderANameFollowsIt(t *testing.T) {
	c := open(t)
	monday, tuesday, wednesday := dataset(t, c, "monday"), dataset(t, c, "tuesday"), dataset(t, c, "wednesday")
	must.Get(0, errors.Join(c.ApplyNaming(t.Context(), monday.ID, cache.Naming{Name: "daily", Pin: true}), c.Pin(t.Context(), tuesday.ID)))
	name(t, c, tuesday, "daily")
	name(t, c, wednesday, "daily")
	if must.Get(c.Describe(t.Context(), monday, "")).Pinned || !must.Get(c.Describe(t.Context(), tuesday, "")).Pinned || !must.Get(c.Describe(t.Context(), wednesday, "")).Pinned {
		t.Errorf("the cache holds %+v", must.Get(c.List(t.Context())))
	}
	if r := must.Get(c.Remove(t.Context(), "daily")); r.Deleted || !r.Pinned || !hasPart(c, wednesday) {
		t.Errorf("removing a pinned name gave %+v", r)
	}
	if r := must.Get(c.Unpin(t.Context(), string(tuesday.ID))); r.Deleted || !hasPart(c, tuesday) || must.Get(c.Describe(t.Context(), tuesday, "")).Pinned {
		t.Errorf("unpinning a dataset that was not removed gave %+v", r)
	}
}
