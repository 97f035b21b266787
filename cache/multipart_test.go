package cache_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

func contribute(t *testing.T, c *cache.Cache, j cache.MultipartDraft, text string) (cache.Key, error) {
	draft := c.NewDraft(t.Context())
	defer draft.Discard()
	if err := stage(t, draft, text); err != nil {
		return "", err
	}
	return j.AddUnit(t.Context(), draft, cache.Unit{Parts: []cache.Part{partOf(text)}})
}

func publishMultipart(t *testing.T, c *cache.Cache, j cache.MultipartDraft, key cache.Key) error {
	draft := c.NewDraft(t.Context())
	defer draft.Discard()
	units, err := j.Units(t.Context(), draft, []cache.Key{key})
	if err == nil {
		_, _, err = draft.Publish(t.Context(), nil, units[0].Parts, protocol.Origin{})
	}
	return err
}

func TestAMultipartDraftLastsWhileItIsRenewed(t *testing.T) {
	ctx, c := t.Context(), open(t)
	j := must.Get(c.BeginMultipart(ctx))
	key := must.Get(contribute(t, c, j, "rows"))
	neglect := func() {
		long := time.Now().Add(-time.Hour)
		for _, file := range must.Get(filepath.Glob(c.Local().Path("leases/*"))) {
			must.Get(0, os.Chtimes(file, long, long))
		}
	}

	neglect()
	must.Get(0, j.Renew(ctx))
	must.Get(c.Collect(ctx, evictAll))
	if got := census(t, c); got != "claims:2 leases:1 parts:1" {
		t.Fatalf("a renewed draft has %s", got)
	}
	neglect()
	must.Get(c.Collect(ctx, cache.Policy{}))
	if err := publishMultipart(t, c, j, key); !errors.Is(err, fault.NotFound) || census(t, c) != "" {
		t.Fatalf("a neglected draft has %q, and publishing it gives %v", census(t, c), err)
	}
}

func TestEndingAMultipartDraftLeavesOnlyWhatWasPublished(t *testing.T) {
	ctx, c := t.Context(), open(t)
	j := must.Get(c.BeginMultipart(ctx))
	must.Get(contribute(t, c, j, "lost"))
	must.Get(0, publishMultipart(t, c, j, must.Get(contribute(t, c, j, "won"))))
	must.Get(0, j.End(ctx))
	if _, err := contribute(t, c, j, "late"); !errors.Is(err, fault.NotFound) {
		t.Fatalf("a late contribution gives %v", err)
	}
	if whole(t, c); census(t, c) != "manifests:1 parts:1" {
		t.Fatalf("the cache has %s", census(t, c))
	}
}

func TestAContributionThatHasChangedIsNotPublished(t *testing.T) {
	for _, harm := range []struct {
		files string
		to    func(string) error
		want  error
	}{
		{"claims/*.unit", func(file string) error { return os.WriteFile(file, []byte(`{"parts":[]}`), 0o666) }, fault.Damaged},
		{"parts/*", func(file string) error { return os.Truncate(file, 1) }, fault.Damaged},
		{"parts/*", os.Remove, fault.NotFound},
	} {
		c := open(t)
		j := must.Get(c.BeginMultipart(t.Context()))
		key := must.Get(contribute(t, c, j, "rows"))
		file := must.Get(filepath.Glob(c.Local().Path(harm.files)))[0]
		must.Get(0, errors.Join(os.Chmod(file, 0o666), harm.to(file)))
		if err := publishMultipart(t, c, j, key); !errors.Is(err, harm.want) {
			t.Errorf("after harm to %s, publishing gives %v", harm.files, err)
		}
	}
}

// The collector lists the claims before the multipart draft has its own, and the leases as late as it can.
func TestACollectorCannotMissAHandover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, dir := t.Context(), t.TempDir()
		writer, collector := openAt(t, dir), openAt(t, dir)
		must.Get(warm(t, writer, "", "so that there is something to evict"))
		j, draft := must.Get(writer.BeginMultipart(ctx)), writer.NewDraft(ctx)
		unit := cache.Unit{Parts: []cache.Part{partOf("rows")}}
		must.Get(0, stage(t, draft, "rows"))
		must.Get(0, draft.SaveUnit(ctx, cache.NewKey(nil), unit)) // which places the part

		var key cache.Key
		var writing sync.WaitGroup
		listings := 0
		collector.Hook(func(op, name string, call func() error) error {
			err := call()
			if op == "list" && name == "claims/" {
				if listings++; listings == 2 { // the first is for its trial plan
					writing.Go(func() {
						defer draft.Discard()
						key = must.Get(j.AddUnit(ctx, draft, unit))
					})
					synctest.Wait()
				}
			}
			return err
		})
		must.Get(collector.Collect(ctx, evictAll))
		writing.Wait()
		if err := publishMultipart(t, writer, j, key); err != nil {
			t.Fatal(err)
		}
	})
}
