package cache_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) *cache.Cache { return openAt(t, t.TempDir()) }

func openAt(t *testing.T, dir string) *cache.Cache {
	return must.Get(cache.Open(t.Context(), dir, cache.Options{}))
}

// partOf returns a part that holds text, which the cache does not look into.
func partOf(text string) cache.Part {
	return cache.Part{SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(text))), Size: int64(len(text))}
}

func stage(t *testing.T, draft *cache.Draft, text string) error {
	f, err := draft.Stage()
	if err != nil {
		return err
	}
	must.Get(f.WriteString(text))
	return draft.FinishPart(t.Context(), f, partOf(text))
}

// warm goes through the steps of a conversion, with a unit of one part for each text.
func warm(t *testing.T, c *cache.Cache, name string, texts ...string) (*cache.Dataset, error) {
	ctx, key := t.Context(), cache.NewKey(fmt.Append(nil, texts))
	draft := c.NewDraft(ctx)
	defer draft.Discard()
	d, err := draft.Lookup(ctx, key)
	if d == nil && err == nil {
		var parts []cache.Part
		for _, text := range texts {
			if parts = append(parts, partOf(text)); err == nil {
				err = convertUnit(t, draft, text)
			}
		}
		if err == nil {
			d, _, err = draft.Publish(ctx, nil, parts, protocol.Origin{})
		}
		if err == nil {
			d, err = draft.SaveKey(ctx, key, d)
		}
	}
	if err == nil {
		err = c.ApplyNaming(ctx, d.ID, cache.Naming{Name: name})
	}
	return d, err
}

func convertUnit(t *testing.T, draft *cache.Draft, text string) error {
	key := cache.NewKey([]byte("unit " + text))
	keys := []cache.Key{key, key}[:1+len(text)%2] // claims have two forms
	if saved, err := draft.Reuse(t.Context(), keys); err != nil || saved[0].Parts != nil {
		return err
	}
	if err := stage(t, draft, text); err != nil {
		return err
	}
	return draft.SaveUnit(t.Context(), key, cache.Unit{Parts: []cache.Part{partOf(text)}})
}

// whole fails the test unless every dataset has its parts, every name its dataset, and the names are there.
func whole(t *testing.T, c *cache.Cache, names ...string) {
	t.Helper()
	v, err := c.Verify(t.Context(), "", nil)
	if isBlank := errors.Is(err, fault.NotFound); len(v.Damage) > 0 || (err != nil && !isBlank) {
		t.Fatalf("%v; damage: %+v", err, v.Damage)
	}
	for _, name := range names {
		if _, err := c.Inspect(t.Context(), name); err != nil {
			t.Fatal(err)
		}
	}
}

// census counts the files in each folder that has any, except for those that only order evictions.
func census(t *testing.T, c *cache.Cache) string {
	var counts []string
	for _, folder := range strings.Fields("claims collectors damaged doomed keys leases manifests names pages parts pins staging") {
		if n := len(must.Get(c.Store().List(t.Context(), folder+"/"))); n > 0 {
			counts = append(counts, fmt.Sprint(folder, ":", n))
		}
	}
	return strings.Join(counts, " ")
}

// named lists the names of collected datasets, with the reasons.
func named(datasets []protocol.Collected) string {
	var all []string
	for _, d := range datasets {
		all = append(all, strings.Join(d.Names, "+")+":"+string(d.Reason))
	}
	return strings.Join(all, " ")
}

var evictAll = cache.Policy{MaxSize: new(int64(0))}
