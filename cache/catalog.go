package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/protocol"
)

// MinPrefix is the fewest digits that may abbreviate the id of a dataset or a job. With fewer, a
// mistyped name such as "b" would open some other dataset.
const MinPrefix = 6

// Resolve returns the id that a name, an id or a unique id prefix stands for, in that order.
func (c *Cache) Resolve(ctx context.Context, reference string) (ID, error) {
	if isHash(reference) { // never a name
		return ID(reference), nil
	}
	if n, err := c.readName(ctx, reference); err != nil {
		return "", err
	} else if n != nil {
		return n.ID, nil
	}
	ids, err := c.ids(ctx)
	if err != nil {
		return "", err
	}
	ids = slices.DeleteFunc(ids, func(id ID) bool { return !isHex(reference) || !strings.HasPrefix(string(id), reference) })
	switch {
	case len(ids) == 0:
		return "", c.errUnknown(ctx, reference)
	case len(reference) < MinPrefix:
		return "", fault.NotFound.Errorf("no dataset has the name %q; if you mean an id, give at least %d digits of it", reference, MinPrefix)
	case len(ids) == 1:
		return ids[0], nil
	}
	return "", fault.Invalid.Errorf("%d datasets have ids that start with %q; give more of the id", len(ids), reference)
}

func (c *Cache) errUnknown(ctx context.Context, reference string) error {
	names, _ := c.names(ctx) // they only improve the message
	var known []string
	for id := range names {
		known = append(known, names.of(id)...)
	}
	var remedy any = fault.Textf("check that this is the cache that has it; %s lists them", fault.Action(protocol.ListAction))
	if err := c.CheckExists(ctx); errors.Is(err, fault.NotFound) {
		remedy = err.Error()
	} else if closest := suggest.Closest(reference, known); closest != "" {
		remedy = closest
	}
	return fault.NotFound.Errorf("no dataset has the name or id %.200q; %s", reference, remedy)
}

// Inspect describes the dataset that a reference stands for.
func (c *Cache) Inspect(ctx context.Context, reference string) (protocol.Description, error) {
	id, err := c.Resolve(ctx, reference)
	if err != nil {
		return protocol.Description{}, err
	}
	d, err := c.Load(ctx, id)
	if err != nil {
		return protocol.Description{}, err
	}
	if n, _ := c.readName(ctx, reference); n != nil && n.ID == id {
		return c.Describe(ctx, d, reference)
	}
	names, err := c.names(ctx)
	if err != nil {
		return protocol.Description{}, err
	}
	return c.Describe(ctx, d, cmp.Or(names.of(id)...))
}

// Entry is a dataset under one of its names, or under none.
type Entry struct {
	Name   string // empty if it has none
	Pinned bool
	Summary

	Superseded time.Time // when a newer dataset took its place; zero if none has
}

// List returns an entry for each name, in order, and then one for each dataset that has no name.
// It logs and skips what is damaged or too new, so that one bad file does not hide the rest.
func (c *Cache) List(ctx context.Context) ([]Entry, error) {
	manifests, err := c.listHashes(ctx, manifestsDir, ".json")
	if err != nil {
		return nil, err
	}
	names, err := c.names(ctx)
	if err != nil {
		return nil, err
	}
	pins, err := c.listHashes(ctx, pinsDir, "")
	if err != nil {
		return nil, err
	}
	superseded, err := c.listSuperseded(ctx, manifests, names)
	if err != nil {
		return nil, err
	}
	summaries, err := c.summaries(ctx, idsOf(manifests))
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, s := range summaries {
		own := names.of(s.ID)
		if own == nil {
			own = []string{""}
		}
		_, pinned := pins[string(s.ID)]
		for _, name := range own {
			entries = append(entries, Entry{name, pinned || names.isPinned(s.ID), s, superseded[s.ID]})
		}
	}
	const afterAllNames = "\xff"
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return cmp.Compare(cmp.Or(a.Name, afterAllNames), cmp.Or(b.Name, afterAllNames))
	})
	return entries, nil
}

// summaries reads only the manifests that the index lacks. A manifest never changes, so no entry is stale.
func (c *Cache) summaries(ctx context.Context, ids []ID) ([]Summary, error) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = fmt.Sprintf("summary %d %s", Format, id)
	}
	known, added := c.index.Get(keys), make(map[string][]byte)
	var summaries []Summary
	for i, id := range ids {
		var s Summary
		if json.Unmarshal(known[keys[i]], &s) != nil {
			d, err := c.Load(ctx, id)
			if errors.Is(err, fault.Outage) || ctx.Err() != nil {
				return nil, cmp.Or(err, ctx.Err())
			} else if err != nil {
				c.log.Warn("a dataset is left out of the list", "error", err)
				continue
			}
			s = d.Summary()
			added[keys[i]] = encode(s)
		}
		summaries = append(summaries, s)
	}
	c.index.Put(added)
	return summaries, nil
}

func (c *Cache) ids(ctx context.Context) ([]ID, error) {
	manifests, err := c.listHashes(ctx, manifestsDir, ".json")
	return idsOf(manifests), err
}

func idsOf(manifests map[string]storage.Entry) (ids []ID) {
	for _, id := range slices.Sorted(maps.Keys(manifests)) {
		ids = append(ids, ID(id))
	}
	return ids
}
