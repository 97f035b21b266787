package plan

import (
	"context"
	"maps"
	"sync"
	"weak"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/sys/budget"
)

// openDatasets lets all requests share one Dataset for each id. The indexes of a large one take a while to load, and
// may exceed the limit, so it is also found for as long as any stream has it.
type openDatasets struct {
	recent *budget.LRU[cache.ID, *Dataset]

	mu      sync.Mutex
	all     map[cache.ID]weak.Pointer[Dataset]
	loading map[cache.ID]chan struct{} // each is closed when its load ends
}

func newOpenDatasets(limit int64) *openDatasets {
	return &openDatasets{
		recent: budget.NewLRU[cache.ID](limit, func(*Dataset) {}),
		all:    make(map[cache.ID]weak.Pointer[Dataset]), loading: make(map[cache.ID]chan struct{}),
	}
}

// get calls load if the dataset is not open, and nobody else is loading it.
func (o *openDatasets) get(ctx context.Context, id cache.ID, load func() (*Dataset, error)) (d *Dataset, err error) {
	if d, ok := o.recent.Get(id); ok {
		return d, nil
	}
	unlock, err := o.lock(ctx, id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	o.mu.Lock()
	maps.DeleteFunc(o.all, func(_ cache.ID, p weak.Pointer[Dataset]) bool { return p.Value() == nil })
	d = o.all[id].Value()
	o.mu.Unlock()
	if d == nil {
		if d, err = load(); err != nil {
			return nil, err
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.all[id] = weak.Make(d)
	o.recent.Add(id, d, d.footprint())
	return d, nil
}

func (o *openDatasets) lock(ctx context.Context, id cache.ID) (unlock func(), _ error) {
	for {
		o.mu.Lock()
		done, isTaken := o.loading[id]
		if !isTaken {
			done = make(chan struct{})
			o.loading[id] = done
		}
		o.mu.Unlock()
		if !isTaken {
			return func() {
				o.mu.Lock()
				defer o.mu.Unlock()
				delete(o.loading, id)
				close(done)
			}, nil
		}
		select {
		case <-done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
