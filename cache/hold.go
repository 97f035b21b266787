package cache

import (
	"context"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// servedSuffix follows an id in a server's lease, and in the file that has the time of its last stream.
const servedSuffix = ".served"

// sharedLeases gives all of a process's users of a subject one lease.
type sharedLeases struct {
	mu        sync.Mutex
	bySubject map[string]*sharedLease
}

type sharedLease struct {
	refs  int           // under sharedLeases.mu
	lock  chan struct{} // a lock on the rest, whose wait can be called off
	lease *lease.Lease
	users int
}

func (s *sharedLeases) get(subject string) (_ *sharedLease, forget func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bySubject == nil {
		s.bySubject = make(map[string]*sharedLease)
	}
	shared := s.bySubject[subject]
	if shared == nil {
		shared = &sharedLease{lock: make(chan struct{}, 1)}
		s.bySubject[subject] = shared
	}
	shared.refs++
	return shared, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if shared.refs--; shared.refs == 0 {
			delete(s.bySubject, subject)
		}
	}
}

// shareLease keeps collectors off a subject until release. What it finds there afterwards will stay.
// The process's last user calls ending, if that is not nil, before the lease goes.
func (c *Cache) shareLease(ctx context.Context, subject string, ending func()) (release func(), err error) {
	shared, forget := c.leases.get(subject)
	select {
	case shared.lock <- struct{}{}:
	case <-ctx.Done():
		forget()
		return nil, ctx.Err()
	}
	defer func() { <-shared.lock }()
	if shared.users == 0 {
		shared.lease, err = lease.Take(ctx, c.store, lease.Users, subject)
	}
	if err == nil && (shared.users == 0 || shared.lease.Lapsed()) {
		if err = shared.lease.Await(ctx); err != nil && shared.users == 0 {
			shared.lease.Release()
		}
	}
	if err != nil {
		forget()
		return nil, err
	}
	shared.users++
	return func() {
		defer forget()
		shared.lock <- struct{}{}
		defer func() { <-shared.lock }()
		if shared.users--; shared.users > 0 {
			return
		}
		if ending != nil {
			ending()
		}
		shared.lease.Release()
	}, nil
}

// Hold keeps a dataset in the cache for a stream, until release, which reports whether the dataset
// was then deleted. It counts as a use. Where no lease can be written, it goes on without one.
func (c *Cache) Hold(ctx context.Context, id ID) (release func() (deleted bool), err error) {
	if c.options.NoGrace {
		return c.holdBestEffort(ctx, id, "")
	}
	return c.holdBestEffort(ctx, id, servedSuffix)
}

func (c *Cache) holdBestEffort(ctx context.Context, id ID, suffix string) (release func() bool, err error) {
	if release, err = c.hold(ctx, id, suffix); err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if !fault.IsDenied(err) {
			c.log.Warn("a dataset is used without a lease, so a collection may delete it", "id", id, "error", err)
		}
		release = func() bool { return false }
	}
	if err := c.CheckCached(ctx, id); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// hold leases an id, which need not be in the cache yet.
func (c *Cache) hold(ctx context.Context, id ID, suffix string) (release func() (deleted bool), err error) {
	var last bool
	letGo, err := c.shareLease(ctx, string(id)+suffix, func() {
		ctx, cancel := detach(ctx, cleanupTimeout)
		defer cancel()
		last = true
		if c.CheckCached(ctx, id) == nil {
			_ = c.store.Touch(ctx, usesDir+string(id)+suffix) // it only orders evictions
		}
	})
	return func() bool {
		letGo()
		return last && c.finishRemoval(ctx, id)
	}, err
}

// finishRemoval follows the end of a hold, and reports whether it deleted the dataset. After an error, gc will.
func (c *Cache) finishRemoval(ctx context.Context, id ID) bool {
	look, cancel := detach(ctx, cleanupTimeout)
	defer cancel()
	if doomed, _ := c.exists(look, removedFile(id)); !doomed {
		return false
	}
	ctx, cancel = detach(ctx, deleteTimeout)
	defer cancel()
	deleted, err := c.tryDeleteRemoved(ctx, id)
	if err != nil {
		c.log.Warn("a removed dataset stays until flightsrv gc", "id", id, "error", err)
	}
	return deleted
}

// How long clearing up may take: a few requests, or a deletion.
const cleanupTimeout, deleteTimeout = 5 * time.Second, 5 * time.Minute

// detach is for clearing up after work that may have been called off.
func detach(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), limit)
}

// writePointer writes a pointer while its dataset cannot be deleted, and calls off a pending deletion.
func (c *Cache) writePointer(ctx context.Context, id ID, write func() error) error {
	if _, err := c.checkFormat(ctx); err != nil {
		return err
	}
	release, err := c.hold(ctx, id, "")
	if err != nil {
		return err
	}
	defer release()
	if err := c.CheckCached(ctx, id); err != nil {
		return err
	}
	if err := c.cancelDelete(ctx, id); err != nil {
		return err
	}
	return write()
}

// restoreRemoved calls off the deletion of a dataset that was removed while a stream or a pin held it.
func (c *Cache) restoreRemoved(ctx context.Context, id ID) error {
	if doomed, err := c.exists(ctx, removedFile(id)); !doomed {
		return err
	}
	return c.writePointer(ctx, id, func() error { return nil })
}

// cancelDelete is revive, for a caller that holds the dataset.
func (c *Cache) cancelDelete(ctx context.Context, id ID) error {
	if doomed, err := c.exists(ctx, removedFile(id)); !doomed {
		return err
	}
	return c.store.Remove(ctx, removedFile(id))
}
