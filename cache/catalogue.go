package cache

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/suggest"
	"github.com/flightsrv/flightsrv/protocol"
)

// Resolve returns the id that a name, an id or a unique id prefix stands for, in that order.
func (c *Cache) Resolve(reference string) (ID, error) {
	if isHash(reference) { // never a name
		return ID(reference), nil
	}
	if n, err := c.ReadName(reference); err != nil {
		return "", err
	} else if n != nil {
		return n.ID, nil
	}
	ids, err := c.ids()
	if err != nil {
		return "", err
	}
	ids = slices.DeleteFunc(ids, func(id ID) bool { return !isHex(reference) || !strings.HasPrefix(string(id), reference) })
	switch len(ids) {
	case 0:
		return "", c.unknown(reference)
	case 1:
		return ids[0], nil
	}
	return "", fault.Invalid.Errorf("%d datasets have ids that start with %q; give more of the id", len(ids), reference)
}

func (c *Cache) unknown(reference string) error {
	names, _ := c.names() // they only improve the message
	var known []string
	for id := range names {
		known = append(known, names.of(id)...)
	}
	remedy := cmp.Or(suggest.Closest(reference, known), "flightsrv ls and ListFlights show those there are")
	return fault.NotFound.Errorf("no dataset has the name or id %.200q; %s", reference, remedy)
}

// Inspect describes the dataset that a reference stands for.
func (c *Cache) Inspect(reference string) (protocol.Description, error) {
	id, err := c.Resolve(reference)
	if err != nil {
		return protocol.Description{}, err
	}
	d, err := c.Load(id)
	if err != nil {
		return protocol.Description{}, err
	}
	names, err := c.names()
	if err != nil {
		return protocol.Description{}, err
	}
	if own := names.of(id); len(own) == 0 {
		reference = ""
	} else if !slices.Contains(own, reference) {
		reference = own[0]
	}
	return c.describe(d, reference, names), nil
}

// Entry is a dataset under one of its names, or under none.
type Entry struct {
	Name   string
	Pinned bool
	Summary
}

// List returns an entry for each name, in order, and then one for each dataset that has no name.
// It logs and skips what is damaged or too new, so that one bad file does not hide the rest.
func (c *Cache) List() ([]Entry, error) {
	ids, err := c.ids()
	if err != nil {
		return nil, err
	}
	names, err := c.names()
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, s := range c.summaries(ids) {
		own := names.of(s.ID)
		if own == nil {
			own = []string{""}
		}
		for _, name := range own {
			entries = append(entries, Entry{name, c.isPinned(s.ID, names), s})
		}
	}
	const afterAllNames = "\xff"
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return cmp.Compare(cmp.Or(a.Name, afterAllNames), cmp.Or(b.Name, afterAllNames))
	})
	return entries, nil
}

// summaries prefers the index. A manifest never changes, so an entry there is never stale.
func (c *Cache) summaries(ids []ID) []Summary {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = fmt.Sprintf("summary %d %s", Format, id)
	}
	known, learned := c.index.Get(keys), make(map[string][]byte)
	var summaries []Summary
	for i, id := range ids {
		var s Summary
		if json.Unmarshal(known[keys[i]], &s) != nil {
			d, err := c.Load(id)
			if err != nil {
				c.log.Warn("a dataset is left out of the list", "error", err)
				continue
			}
			s = d.Summary()
			learned[keys[i]] = encode(s)
		}
		summaries = append(summaries, s)
	}
	c.index.Put(learned)
	return summaries
}

func (c *Cache) ids() ([]ID, error) {
	files, err := c.store.List(manifestsDir)
	var ids []ID
	for _, file := range files {
		if id, ok := strings.CutSuffix(file, ".json"); ok && isHash(id) {
			ids = append(ids, ID(id))
		}
	}
	return ids, err
}
