package convert

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/protocol"
)

// nameOrder gives a name to the request that arrived last, whichever finishes last. Otherwise a slow,
// abandoned job would move the name back to older data.
type nameOrder struct {
	requests atomic.Int64

	mu     sync.Mutex
	latest map[string]nameOwner
}

type nameOwner struct {
	request int64
	id      cache.ID
}

// next numbers a request that has just arrived.
func (n *nameOrder) next() int64 { return n.requests.Add(1) }

// assign calls write, unless a later request has given the name to another dataset.
func (n *nameOrder) assign(request int64, name string, id cache.ID, write func() error) (superseded bool, _ error) {
	if name == "" {
		return false, write()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	last := n.latest[name]
	if last.request > request && last.id != id {
		return true, nil
	}
	if err := write(); err != nil {
		return false, err
	}
	n.latest[name] = nameOwner{max(request, last.request), id}
	return false, nil
}

// prepareNaming returns how to name a conversion of files, and fails early if the name belongs to another
// source. found is the dataset, if it is already cached.
func (c *Converter) prepareNaming(ctx context.Context, in *input, o Options, found *cache.Dataset) (cache.Naming, error) {
	n := cache.Naming{Name: o.Name, Sources: in.namedSources(), Default: o.Name == ""}
	if n.Default {
		n.Name = discover.DefaultName(in.ownerSources()[0], in.Files[0].Path, o.Reading)
	}
	switch err := cache.CheckName(n.Name); {
	case n.Default && o.OptionalName:
		if err != nil {
			n.Name = ""
		}
		return n, nil
	case err != nil:
		return n, fault.Errorf("give a name with %s: %w", fault.Option("name"), err)
	case found != nil:
		return n, c.cache.CheckNaming(ctx, found.ID, n)
	}
	return n, c.cache.CheckNaming(ctx, "", n)
}

// applyNaming names a dataset if it may, and describes it.
func (c *Converter) applyNaming(ctx context.Context, request int64, made outcome, n cache.Naming, o Options) (none protocol.Description, _ error) {
	n.Options, n.Force, n.Pin = o.origin(), o.Force, o.Pin
	apply := func() error { return c.cache.ApplyNaming(ctx, made.ID, n) }
	superseded, err := c.names.assign(request, n.Name, made.ID, apply)
	if superseded {
		o.warn(fault.Textf("a later request has moved the name %q, so this dataset has only its id", n.Name))
		n = cache.Naming{}
		err = apply()
	} else if n.Default && o.OptionalName && (errors.Is(err, fault.NameTaken) || errors.Is(err, fault.DataChanged)) {
		if errors.Is(err, fault.DataChanged) { // the name now gives older rows than its source has
			o.warn(fault.TextOf(err))
		}
		n.Name = ""
		err = apply()
	}
	if err != nil {
		return none, err
	}
	description, err := c.cache.Describe(ctx, made.Dataset, n.Name)
	description.Cached, description.Reused = made.cached, made.reused
	return description, err
}

func (in *input) ownerSources() []string {
	if in.owners == nil {
		return in.sources
	}
	return in.owners
}

// namedSources returns the sources as a name records them. The same path on another machine is another source.
func (in *input) namedSources() []string {
	if here, _ := os.Hostname(); in.host == here {
		return in.ownerSources()
	}
	sources := make([]string, len(in.sources))
	for i, s := range in.sources {
		sources[i] = in.host + ":" + s
	}
	return sources
}
