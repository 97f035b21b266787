package convert

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/files"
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
func (n *naming) point(request int64, name cache.Name, write func() error) (superseded bool, _ error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	last := n.latest[name.Name]
	if last.request > request && last.id != name.ID {
		return true, nil
	}
	if err := write(); err != nil {
		return false, err
	}
	if n.latest == nil {
		n.latest = make(map[string]grant)
	}
	n.latest[name.Name] = grant{max(request, last.request), name.ID}
	return false, nil
}

// claim is the name that a conversion of files will take. A name that the user gave always
// moves. A default one moves only for the sources that hold it.
type claim struct {
	*Converter
	request  int64
	name     cache.Name
	explicit bool
	optional bool
}

// newClaim fails early if the name is another's. found is the dataset, if it is already cached.
func (c *Converter) newClaim(ctx context.Context, o Options, in *input, found *cache.Dataset) (*claim, error) {
	cl := &claim{c, in.request, cache.Name{Name: o.Name, Sources: in.holders(), Pinned: o.Pin}, o.Name != "", o.OptionalName}
	if cl.explicit {
		return cl, nil
	}
	cl.name.Name = files.DefaultName(in.sources[0], in.files[0].Path)
	if err := cache.CheckName(cl.name.Name); err != nil {
		return cl, cl.waive(fmt.Errorf("give a name with --name: %w", err))
	}
	if found != nil {
		cl.name.ID = found.ID
	}
	if _, err := cl.holder(ctx); !cl.optional {
		return cl, err
	}
	return cl, nil
}

// waive gives up an optional name that cannot be had.
func (cl *claim) waive(err error) error {
	if cl.optional && !cl.explicit && (errors.Is(err, fault.Taken) || errors.Is(err, fault.Invalid)) {
		cl.name.Name = ""
		return nil
	}
	return err
}

// holder returns the pointer that now has the name, or nil. It fails if that is a rival's.
func (cl *claim) holder(ctx context.Context) (*cache.Name, error) {
	held, err := cl.cache.ReadName(ctx, cl.name.Name)
	if err != nil || held == nil || held.ID == cl.name.ID || cl.owns(held) {
		return held, err
	}
	rival := "an upload"
	if len(held.Sources) > 0 {
		rival = fmt.Sprintf("the source %q", held.Sources[0])
	}
	return nil, fault.Taken.Errorf("the name %q belongs to %s; pass --name with another name, or with this one to move it", held.Name, rival)
}

// owns compares only first sources, which gave the name: a shell's glob may add others.
func (cl *claim) owns(held *cache.Name) bool {
	return len(held.Sources) > 0 && held.Sources[0] == cl.name.Sources[0]
}

// settle names and pins the dataset. If it gets no name, the claim's is empty afterwards.
func (cl *claim) settle(ctx context.Context, d *cache.Dataset, warn func(string)) error {
	cl.name.ID = d.ID
	if err := cl.cache.Keep(ctx, d.ID); err != nil {
		return err
	}
	if cl.name.Name != "" {
		superseded, err := cl.naming.point(cl.request, cl.name, func() error { return cl.take(ctx) })
		if superseded {
			if warn != nil {
				warn(fmt.Sprintf("a later request has moved the name %q, so this dataset has only its id", cl.name.Name))
			}
			cl.name.Name = ""
			return nil
		}
		if err := cl.waive(err); err != nil {
			return err
		}
	}
	if cl.name.Name == "" && cl.name.Pinned {
		return cl.cache.Pin(ctx, d.ID)
	}
	return nil
}

func (cl *claim) take(ctx context.Context) error {
	if cl.explicit {
		return cl.cache.SetName(ctx, cl.name)
	}
	held, err := cl.holder(ctx)
	if err == nil && held == nil {
		if err := cl.cache.CreateName(ctx, cl.name); !errors.Is(err, fs.ErrExist) {
			return err
		}
		held, err = cl.holder(ctx) // another process was quicker
	}
	switch {
	case err != nil, held == nil:
		return err
	case held.ID != cl.name.ID:
		return cl.cache.SetName(ctx, cl.name)
	case cl.name.Pinned: // the name stays with the sources that hold it
		held.Pinned = true
		return cl.cache.SetName(ctx, *held)
	}
	return nil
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
