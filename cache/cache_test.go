package cache_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

func publish(t *testing.T, c *cache.Cache, text string) (*cache.Dataset, bool, error) {
	draft := c.NewDraft(t.Context())
	defer draft.Discard()
	must.Get(0, stage(t, draft, text))
	return draft.Publish(t.Context(), nil, []cache.Part{partOf(text)}, protocol.Origin{})
}

func dataset(t *testing.T, c *cache.Cache, text string) *cache.Dataset {
	d, _, err := publish(t, c, text)
	return must.Get(d, err)
}

func record(t *testing.T, c *cache.Cache, key cache.Key, d *cache.Dataset) (*cache.Dataset, error) {
	draft := c.NewDraft(t.Context())
	defer draft.Discard()
	return draft.SaveKey(t.Context(), key, d)
}

func lookup(t *testing.T, c *cache.Cache, key cache.Key) *cache.Dataset {
	draft := c.NewDraft(t.Context())
	defer draft.Discard()
	return must.Get(draft.Lookup(t.Context(), key))
}

func TestPublishingAgainMendsDamage(t *testing.T) {
	c := open(t)
	d := dataset(t, c, "rows")
	part := filepath.Join(c.Location(), "parts", partOf("rows").FileName())
	manifest := filepath.Join(c.Location(), "manifests", string(d.ID)+".json")
	for _, file := range []string{"", part, manifest} {
		if file != "" {
			write(t, file, "rots")
		}
		if _, err := c.Load(t.Context(), d.ID); errors.Is(err, fault.Damaged) != (file == manifest) {
			t.Errorf("with %q damaged, Load gave %v", file, err)
		}
		again, existed, err := publish(t, c, "rows")
		if err != nil || again.ID != d.ID || existed != (file == "") || string(must.Get(os.ReadFile(part))) != "rows" {
			t.Errorf("with %q damaged: existed=%t, %v", file, existed, err)
		}
		must.Get(c.Load(t.Context(), d.ID))
	}
}

func TestNoManifestAppearsBeforeItsParts(t *testing.T) {
	c := open(t)
	write(t, filepath.Join(c.Location(), "parts"), "a file in the folder's place")
	if _, _, err := publish(t, c, "rows"); err == nil {
		t.Fatal("published without a part")
	}
	if entries, staged := must.Get(c.List(t.Context())), must.Get(os.ReadDir(filepath.Join(c.Location(), "staging"))); len(entries)+len(staged) > 0 {
		t.Errorf("left behind %v and %v", entries, staged)
	}
}

func TestTheFirstWholeDatasetKeepsAKey(t *testing.T) {
	c, key := open(t), cache.NewKey([]byte("recipe"))
	first, second := dataset(t, c, "first"), dataset(t, c, "second")
	must.Get(record(t, c, key, first))
	if winner := must.Get(record(t, c, key, second)); winner.ID != first.ID {
		t.Error("the second writer took the key")
	}
	write(t, filepath.Join(c.Location(), "parts", partOf("first").FileName()), "cut")
	if lookup(t, c, key) != nil {
		t.Error("found a dataset whose part is cut short")
	}
	if must.Get(record(t, c, key, second)); lookup(t, c, key).ID != second.ID {
		t.Error("a broken dataset kept the key")
	}
}

func TestANewerManifestIsRefused(t *testing.T) {
	c := open(t)
	dataset(t, c, "rows")
	text := `{"format":4,"parts":"another shape"}`
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	write(t, filepath.Join(c.Location(), "manifests", id+".json"), text)
	if _, err := c.Inspect(t.Context(), id); !errors.Is(err, fault.TooNew) {
		t.Errorf("got %v", err)
	}
	if entries := must.Get(c.List(t.Context())); len(entries) != 1 {
		t.Errorf("listed %v", entries)
	}
}

func TestResolvePrefersANameToAPrefix(t *testing.T) {
	c := open(t)
	a, b := dataset(t, c, "a"), dataset(t, c, "b")
	write(t, filepath.Join(c.Location(), "manifests", string(a.ID[:6]+b.ID[6:])+".json"), "{}")
	if _, err := c.Resolve(t.Context(), string(a.ID[:6])); !errors.Is(err, fault.Invalid) {
		t.Errorf("an ambiguous prefix gave %v", err)
	}
	prefix := string(a.ID[:10])
	if id := must.Get(c.Resolve(t.Context(), prefix)); id != a.ID {
		t.Errorf("the prefix gave %s", id)
	}
	if err := c.ApplyNaming(t.Context(), b.ID, cache.Naming{Name: prefix}); err != nil || must.Get(c.Resolve(t.Context(), prefix)) != b.ID {
		t.Errorf("the name did not win: %v", err)
	}
}
