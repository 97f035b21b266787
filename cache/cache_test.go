package cache_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) *cache.Cache {
	return must(cache.Open(t.TempDir(), slog.New(slog.DiscardHandler)))
}

// publish publishes one part that holds text, which the cache does not look into.
func publish(t *testing.T, c *cache.Cache, text string) (*cache.Dataset, bool, error) {
	draft := c.NewDraft()
	defer draft.Discard()
	return draft.Publish(t.Context(), nil, []cache.Part{stage(t, draft, text)})
}

func stage(t *testing.T, draft *cache.Draft, text string) cache.Part {
	f := must(draft.CreatePart())
	part := cache.Part{SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(text))), Size: int64(must(f.WriteString(text)))}
	if err := draft.Seal(f, part); err != nil {
		t.Fatal(err)
	}
	return part
}

func dataset(t *testing.T, c *cache.Cache, text string) *cache.Dataset {
	d, _, err := publish(t, c, text)
	return must(d, err)
}

func TestPublishingAgainMendsDamage(t *testing.T) {
	c := open(t)
	d := dataset(t, c, "rows")
	part := filepath.Join(c.Dir(), "parts", d.Parts[0].FileName())
	manifest := filepath.Join(c.Dir(), "manifests", string(d.ID)+".json")
	for _, file := range []string{"", part, manifest} {
		if file != "" {
			write(t, file, "rots")
		}
		if _, err := c.Load(d.ID); errors.Is(err, fault.Damaged) != (file == manifest) {
			t.Errorf("with %q damaged, Load gave %v", file, err)
		}
		again, existed, err := publish(t, c, "rows")
		if err != nil || again.ID != d.ID || existed != (file == "") || string(must(os.ReadFile(part))) != "rows" {
			t.Errorf("with %q damaged: existed=%t, %v", file, existed, err)
		}
		must(c.Load(d.ID))
	}
}

func TestNoManifestAppearsBeforeItsParts(t *testing.T) {
	c := open(t)
	write(t, filepath.Join(c.Dir(), "parts"), "a file in the folder's place")
	if _, _, err := publish(t, c, "rows"); err == nil {
		t.Fatal("published without a part")
	}
	if entries, staged := must(c.List()), must(os.ReadDir(filepath.Join(c.Dir(), "staging"))); len(entries)+len(staged) > 0 {
		t.Errorf("left behind %v and %v", entries, staged)
	}
}

func TestTheFirstWholeDatasetKeepsAKey(t *testing.T) {
	c, key := open(t), cache.NewKey([]byte("recipe"))
	first, second := dataset(t, c, "first"), dataset(t, c, "second")
	must(c.Record(key, first))
	if winner := must(c.Record(key, second)); winner.ID != first.ID {
		t.Error("the second writer took the key")
	}
	write(t, filepath.Join(c.Dir(), "parts", first.Parts[0].FileName()), "cut")
	if c.Lookup(key) != nil {
		t.Error("found a dataset whose part is cut short")
	}
	if must(c.Record(key, second)); c.Lookup(key).ID != second.ID {
		t.Error("a broken dataset kept the key")
	}
}

func TestANewerManifestIsRefused(t *testing.T) {
	c := open(t)
	dataset(t, c, "rows")
	text := `{"format":2,"parts":"another shape"}`
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	write(t, filepath.Join(c.Dir(), "manifests", id+".json"), text)
	if _, err := c.Inspect(id); !errors.Is(err, fault.TooNew) {
		t.Errorf("got %v", err)
	}
	if entries := must(c.List()); len(entries) != 1 {
		t.Errorf("listed %v", entries)
	}
}

func TestResolvePrefersANameToAPrefix(t *testing.T) {
	c := open(t)
	byDigit := make(map[cache.ID]*cache.Dataset)
	var a, b *cache.Dataset
	for i := 0; a == nil; i++ { // until two ids start alike
		b = dataset(t, c, fmt.Sprint(i))
		a, byDigit[b.ID[:1]] = byDigit[b.ID[:1]], b
	}
	if _, err := c.Resolve(string(a.ID[:1])); !errors.Is(err, fault.Invalid) {
		t.Errorf("an ambiguous prefix gave %v", err)
	}
	prefix := string(a.ID[:10])
	if id := must(c.Resolve(prefix)); id != a.ID {
		t.Errorf("the prefix gave %s", id)
	}
	if err := c.SetName(cache.Name{Name: prefix, ID: b.ID}); err != nil || must(c.Resolve(prefix)) != b.ID {
		t.Errorf("the name did not win: %v", err)
	}
}

func TestOnlySettledFilesAreRemembered(t *testing.T) {
	c, path := open(t), filepath.Join(t.TempDir(), "source")
	bytesRead := func(now time.Time) int64 {
		var read atomic.Int64
		hashes := must(c.Hash(t.Context(), []string{path}, now, func(n int64) { read.Add(n) }))
		if want := fmt.Sprintf("%x", sha256.Sum256(must(os.ReadFile(path)))); hashes.Digest(0) != want {
			t.Errorf("the digest is %s, want %s", hashes.Digest(0), want)
		}
		hashes.Remember()
		return read.Load()
	}
	write(t, path, "12345")
	written := must(os.Stat(path)).ModTime()
	later := written.Add(time.Minute)
	got := []int64{bytesRead(written), bytesRead(later), bytesRead(later)}
	write(t, filepath.Join(c.Dir(), "index", "MANIFEST"), "a damaged index")
	if got = append(got, bytesRead(later)); fmt.Sprint(got) != "[5 5 0 5]" {
		t.Errorf("bytes read: %v", got)
	}
}

func TestAChangeDuringConversionIsNoticed(t *testing.T) {
	c, path := open(t), filepath.Join(t.TempDir(), "source")
	write(t, path, "before")
	hashes := must(c.Hash(t.Context(), []string{path}, time.Now(), nil))
	if err := hashes.Confirm(t.Context()); err != nil {
		t.Fatal(err)
	}
	if write(t, path, "behind"); hashes.Confirm(t.Context()) == nil {
		t.Error("confirmed a changed file")
	}
}

func TestAnInterruptedPublishLeavesAllOrNothing(t *testing.T) {
	for patience := range 4 {
		c := open(t)
		draft := c.NewDraft()
		parts := []cache.Part{stage(t, draft, "one"), stage(t, draft, "two")}
		_, _, err := draft.Publish(&endsAfter{t.Context(), patience}, nil, parts)
		draft.Discard()
		if left := must(filepath.Glob(filepath.Join(c.Dir(), "parts", "*"))); (err == nil) != (patience > 0) || len(left) != 2*len(must(c.List())) {
			t.Errorf("after %d looks at the context: %v, leaving %v", patience, err, left)
		}
	}
}

// endsAfter is a context that ends once it has been looked at so many times.
type endsAfter struct {
	context.Context
	looks int
}

func (c *endsAfter) Err() error {
	if c.looks--; c.looks < 0 {
		return context.Canceled
	}
	return nil
}
