package cache_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

var function = cache.NewKey([]byte("function"))

func pieceKey(text string) cache.Key { return cache.NewKey([]byte("piece " + text)) }

// savePiece does what a worker's calls do.
func savePiece(t *testing.T, c *cache.Cache, text string) error {
	release, err := c.TryClaim(t.Context(), pieceKey(text))
	for ; release == nil && err == nil; release, err = c.TryClaim(t.Context(), pieceKey(text)) {
		time.Sleep(time.Second)
	}
	if err != nil {
		return err
	}
	defer release()
	draft := c.NewDraft(t.Context())
	defer draft.Discard()
	if err := stage(t, draft, text); err != nil {
		return err
	}
	return draft.SaveUnit(t.Context(), pieceKey(text), cache.Unit{Parts: []cache.Part{partOf(text)}, Owner: function})
}

// mapOver goes through the steps of a map that adds a column group, with a piece of one part for each text.
func mapOver(t *testing.T, c *cache.Cache, input, name string, texts ...string) error {
	ctx := t.Context()
	id, err := c.Resolve(ctx, input)
	if err != nil {
		return err
	}
	unhold, err := c.Hold(ctx, id)
	if err != nil {
		return err
	}
	defer unhold()
	release, err := c.HoldPieces(ctx, function)
	if err != nil {
		return err
	}
	defer release()
	found, err := c.Load(ctx, id)
	if err != nil {
		return err
	}
	base, err := c.LoadManifest(ctx, found)
	if err != nil {
		return err
	}
	draft, added := c.NewDraft(ctx), cache.Group{Mapped: true}
	defer draft.Discard()
	for len(added.Parts) < len(texts) {
		text := texts[len(added.Parts)]
		saved, err := draft.Pieces(ctx, []cache.Key{pieceKey(text)})
		if err == nil && saved[0].Parts == nil {
			err = savePiece(t, c, text)
		}
		if err != nil {
			return err
		}
		added.Parts = append(added.Parts, saved[0].Parts...)
	}
	if err := draft.Share(ctx, base.Parts()); err != nil {
		return err
	}
	d, _, err := draft.PublishManifest(ctx, cache.NewManifest(nil, base.Groups[0], added), protocol.Origin{Map: &protocol.Mapped{}})
	if err == nil {
		d, err = draft.SaveKey(ctx, cache.NewKey(fmt.Append(nil, id, texts)), d)
	}
	if err != nil {
		return err
	}
	return c.ApplyNaming(ctx, d.ID, cache.Naming{Name: name})
}

func hasPiece(t *testing.T, c *cache.Cache, text string) bool {
	draft := c.NewDraft(t.Context())
	defer draft.Discard()
	return must.Get(draft.Pieces(t.Context(), []cache.Key{pieceKey(text)}))[0].Parts != nil
}

func TestWhenTheWorkOfAStoppedMapIsCollected(t *testing.T) {
	for name, c := range map[string]struct {
		policy         cache.Policy
		age            time.Duration
		running, stays bool
	}{
		"recent":                {age: cache.PieceLife - time.Second, stays: true},
		"old":                   {age: cache.PieceLife},
		"older than asked":      {policy: cache.Policy{OlderThan: new(time.Hour)}, age: time.Hour},
		"within the size":       {policy: cache.Policy{MaxSize: new(int64(len("rowspiece")))}, stays: true},
		"over the size":         {policy: cache.Policy{MaxSize: new(int64(len("rows")))}},
		"old, over and running": {policy: evictAll, age: 2 * cache.PieceLife, running: true, stays: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				process, _ := place(t, "bucket")
				if c.running {
					defer must.Get(process().HoldPieces(t.Context(), function))()
				}
				must.Get(0, savePiece(t, process(), "piece"))
				time.Sleep(c.age)
				must.Get(warm(t, process(), "d", "rows"))
				done := must.Get(process().Collect(t.Context(), c.policy))
				if hasPiece(t, process(), "piece") != c.stays || (done.Unfinished+done.Claimed == int64(len("piece"))) != c.stays {
					t.Errorf("got %+v", done)
				}
				if !c.running { // a piece never costs a finished dataset its place
					whole(t, process(), "d")
				}
			})
		})
	}
}

func TestSharedPartsGoWithTheLastDatasetThatListsThem(t *testing.T) {
	c := open(t)
	must.Get(warm(t, c, "input", "rows"))
	must.Get(0, errors.Join(mapOver(t, c, "input", "first", "common"), mapOver(t, c, "input", "second", "common", "own")))
	names := []string{"input", "second", "first"}
	for i, want := range []string{"keys:2 manifests:2 names:2 parts:3", "keys:1 manifests:1 names:1 parts:2", ""} {
		must.Get(c.Remove(t.Context(), names[i]))
		if whole(t, c, names[i+1:]...); census(t, c) != want {
			t.Errorf("without %s, the cache holds %s, want %s", names[i], census(t, c), want)
		}
	}
}

func TestDamageToAPieceIsMendedAndDamageToTheInputIsRefused(t *testing.T) {
	c := open(t)
	must.Get(warm(t, c, "input", "rows"))
	must.Get(0, mapOver(t, c, "input", "mapped", "piece"))
	rot := func(text string) protocol.Damage {
		path := filepath.Join(c.Location(), "parts", partOf(text).FileName())
		before := must.Get(os.Stat(path))
		must.Get(0, os.Remove(path))
		write(t, path, "X"+text[1:])
		must.Get(0, os.Chtimes(path, time.Time{}, before.ModTime()))
		return must.Get(c.Verify(t.Context(), "", nil)).Damage[0]
	}
	if damage := rot("piece"); !slices.Equal(damage.Names, []string{"mapped"}) || hasPiece(t, c, "piece") {
		t.Errorf("got %+v", damage)
	}
	must.Get(0, mapOver(t, c, "input", "mapped", "piece"))
	whole(t, c, "mapped")
	if damage := rot("rows"); len(damage.Names) != 2 {
		t.Errorf("got %+v", damage)
	}
	if err := mapOver(t, c, "input", "other", "other piece"); !errors.Is(err, fault.Damaged) {
		t.Errorf("got %v", err)
	}
}

func TestAClaimLastsUntilItsProcessDies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		isFree := func(text string) bool {
			release := must.Get(process().TryClaim(t.Context(), pieceKey(text)))
			if release != nil {
				release()
			}
			return release != nil
		}
		owner := process()
		kill := mortal(owner)
		defer must.Get(owner.TryClaim(t.Context(), pieceKey("piece")))()
		if time.Sleep(time.Hour); isFree("piece") || !isFree("another") {
			t.Error("only the claimed piece should be taken")
		}
		kill()
		if time.Sleep(lease.Life); !isFree("piece") {
			t.Error("the claim has outlived its process")
		}
	})
}
