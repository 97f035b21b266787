package convert

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/protocol"
)

// naming lets the latest request for a name keep it, whichever ends last. Otherwise a slow job,
// whose caller has long given it up, would move the name back to older data.
type naming struct {
	requests atomic.Int64

	mu     sync.Mutex
	latest map[string]grant
}

type grant struct {
	request int64
	id      cache.ID
}

// number is called when a request arrives.
func (n *naming) number() int64 { return n.requests.Add(1) }

// point calls write, unless a later request has pointed the name elsewhere.
func (n *naming) point(request int64, name string, id cache.ID, write func() error) (superseded bool, _ error) {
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
	if n.latest == nil {
		n.latest = make(map[string]grant)
	}
	n.latest[name] = grant{max(request, last.request), id}
	return false, nil
}

// label returns what a conversion of files is to be kept under, and fails early if the name is
// another's. found is the dataset, if it is already cached.
func (c *Converter) label(ctx context.Context, in *input, o Options, found *cache.Dataset) (cache.Naming, error) {
	l := cache.Naming{Name: o.Name, Sources: in.holders(), Default: o.Name == "", Pin: o.Pin}
	if l.Default {
		l.Name = discover.DefaultName(in.sources[0], in.files[0].Path, o.Split)
	}
	switch err := cache.CheckName(l.Name); {
	case l.Default && o.OptionalName:
		if err != nil {
			l.Name = ""
		}
		return l, nil
	case err != nil:
		return l, fmt.Errorf("give a name with --name: %w", err)
	case found != nil:
		return l, c.cache.CheckNaming(ctx, found.ID, l)
	}
	return l, c.cache.CheckNaming(ctx, "", l)
}

// keep labels a dataset as far as it may, and describes it.
func (c *Converter) keep(ctx context.Context, request int64, made outcome, l cache.Naming, o Options) (none protocol.Description, _ error) {
	l.Options, l.Force = o.origin(), o.Force
	keep := func() error { return c.cache.ApplyNaming(ctx, made.ID, l) }
	superseded, err := c.naming.point(request, l.Name, made.ID, keep)
	if superseded {
		o.warn(fault.Textf("a later request has moved the name %q, so this dataset has only its id", l.Name))
		l = cache.Naming{}
		err = keep()
	} else if l.Default && o.OptionalName && (errors.Is(err, fault.NameTaken) || errors.Is(err, fault.DataChanged)) {
		if errors.Is(err, fault.DataChanged) { // the name now gives older rows than its source has
			o.warn(fault.TextOf(err))
		}
		l.Name = ""
		err = keep()
	}
	if err != nil {
		return none, err
	}
	description := c.cache.Describe(ctx, made.Dataset, l.Name)
	description.Cached, description.Reused = made.cached, made.reused
	return description, nil
}

// holders returns the sources as a name records them. The same path on another machine is another source.
func (in *input) holders() []string {
	if here, _ := os.Hostname(); in.host == here {
		return in.sources
	}
	holders := make([]string, len(in.sources))
	for i, source := range in.sources {
		holders[i] = in.host + ":" + source
	}
	return holders
}
