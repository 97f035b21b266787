package cache

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/protocol"
)

// sharedLeases lets all of a process's users of a subject share one lease.
type sharedLeases struct {
	mu        sync.Mutex
	bySubject map[string]*sharedLease

	scopes         lease.KnownScopes
	readOnlyNotice sync.Once
}

type sharedLease struct {
	refs  int           // the users and those who wait to be; guarded by sharedLeases.mu
	lock  chan struct{} // guards the fields below; unlike a mutex, waiting for it can be canceled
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

// shareLease protects a subject from collection until release. Files that the caller finds after it
// returns will stay. The process's last user calls onLast, if not nil, before it releases the lease.
func (c *Cache) shareLease(ctx context.Context, subject string, onLast func()) (release func(), err error) {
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
		if err = shared.lease.WaitForCollectors(ctx, &c.leases.scopes, strings.TrimSuffix(subject, servedSuffix)); err != nil && shared.users == 0 {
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
		if onLast != nil {
			onLast()
		}
		shared.lease.Release()
	}, nil
}

// Hold keeps a dataset in the cache until release, which reports whether the dataset was then
// deleted. It counts as a stream. If no lease can be written, it goes on without one.
func (c *Cache) Hold(ctx context.Context, id ID) (release func() (deleted bool), err error) {
	var marking sync.WaitGroup // beside the lease's requests, so that the first batch is no later
	defer marking.Wait()
	marking.Go(func() { c.noteStreamed(outage.WithPatience(ctx, nil), id) })
	if c.options.NoGrace {
		return c.holdBestEffort(ctx, id, "")
	}
	return c.holdBestEffort(ctx, id, servedSuffix)
}

func (c *Cache) holdBestEffort(ctx context.Context, id ID, suffix string) (release func() bool, err error) {
	if release, err = c.hold(outage.WithPatience(ctx, nil), id, suffix); err != nil { // a store that takes no writes may still give rows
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
	unshare, err := c.shareLease(ctx, string(id)+suffix, func() {
		ctx, cancel := detach(ctx, cleanupTimeout)
		defer cancel()
		last = true
		if c.CheckCached(ctx, id) == nil {
			_ = c.store.Touch(ctx, useFile(id, suffix)) // it only orders evictions
		}
	})
	return func() bool {
		unshare()
		return last && c.finishRemoval(ctx, id)
	}, err
}

// finishRemoval runs when a hold ends, and reports whether it deleted the dataset. After an error, Collect will.
func (c *Cache) finishRemoval(ctx context.Context, id ID) bool {
	checkCtx, cancel := detach(ctx, cleanupTimeout)
	defer cancel()
	if removed, _ := c.exists(checkCtx, removedFile(id)); !removed {
		return false
	}
	ctx, cancel = detach(ctx, deleteTimeout)
	defer cancel()
	deleted, err := c.tryDeleteRemoved(ctx, id)
	if err != nil {
		c.log.Warn("a removed dataset stays until the next collection", "id", id, "error", err)
	}
	return deleted
}

// The time limits of cleanup that makes a few requests, and of a whole deletion.
const cleanupTimeout, deleteTimeout = 5 * time.Second, 5 * time.Minute

// detach returns a context for cleanup, which goes on even if ctx is canceled.
func detach(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), limit)
}

// writePointer calls write while the dataset cannot be deleted, and cancels its pending deletion.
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

// restoreRemoved is cancelDelete for a caller that does not hold the dataset.
func (c *Cache) restoreRemoved(ctx context.Context, id ID) error {
	if removed, err := c.exists(ctx, removedFile(id)); !removed {
		return err
	}
	return c.writePointer(ctx, id, func() error { return nil })
}

// cancelDelete clears the mark of a dataset that was removed while in use. The caller holds the dataset.
func (c *Cache) cancelDelete(ctx context.Context, id ID) error {
	if removed, err := c.exists(ctx, removedFile(id)); !removed {
		return err
	}
	return c.store.Remove(ctx, removedFile(id))
}

// HoldFor keeps a dataset in the cache for protocol.HoldLife, for the reader whose UUID is holder.
// The hold outlives this process, and any other may renew or release it.
// It reports false if the dataset is gone, or no lease can be written.
func (c *Cache) HoldFor(ctx context.Context, holder string, id ID) (held bool, _ error) {
	l, err := c.readerLease(holder, id)
	if err != nil {
		return false, err
	}
	if err = c.CheckCached(ctx, id); err == nil { // first, so that a wrong id writes nothing
		c.noteStreamed(ctx, id)
		if err = l.WaitForCollectors(ctx, &c.leases.scopes, string(id)); err == nil {
			err = c.CheckCached(ctx, id)
		}
	}
	switch {
	case errors.Is(err, fault.NotFound):
		l.Release()
	case errors.Is(err, fault.Outage): // so that the reader renews at another replica, or again soon
		return false, err
	case err != nil && ctx.Err() == nil && !fault.IsDenied(err):
		c.log.Warn("a reader has no lease, so a collection may delete its dataset", "id", id, "error", err)
	}
	return err == nil, ctx.Err()
}

// ReleaseFor ends a hold of HoldFor, and reports whether the dataset was then deleted.
func (c *Cache) ReleaseFor(ctx context.Context, holder string, id ID) (deleted bool, _ error) {
	l, err := c.readerLease(holder, id)
	if err != nil {
		return false, err
	}
	l.Release()
	return c.finishRemoval(ctx, id), nil
}

func (c *Cache) readerLease(holder string, id ID) (*lease.Lease, error) {
	if !lease.IsID(holder) {
		return nil, fault.Invalid.Errorf("the holder %.60q is not a UUID; give a random one, in lower case and with its hyphens", holder)
	} else if !isHash(string(id)) {
		return nil, fault.Invalid.Errorf("%.80q is not a whole id; give the one that %s shows", id, fault.Action(protocol.InspectAction))
	}
	return lease.ForReader(c.store, holder, string(id)), nil
}
