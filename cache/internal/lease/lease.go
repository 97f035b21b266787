// Package lease coordinates the users of a cache with its collectors, using only files.
//
// Each side writes its lease and then lists the other side's, so of any two at least one sees the
// other. A collector spares what is leased. A user waits for the collectors that it sees to finish,
// and only then checks that its files exist.
//
// A collector's lease names its scope: a file that lists all that it may delete. A user that needs
// nothing in the scope does not wait. A collector with no scope may delete anything.
//
// A lease is a file that its holder touches regularly. Ages are measured by the store's clock, so the
// holders' clocks need not agree.
package lease

import (
	"cmp"
	"context"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// The folders of the two sides.
const (
	Users      = "leases/"
	Collectors = "collectors/"
)

// ReaderSuffix ends the subject of a reader's lease, which lasts for protocol.HoldLife to outlive a server's restart.
const ReaderSuffix = ".reader"

const (
	// Life is how long others respect a lease that is not renewed.
	Life = 30 * time.Second
	// A holder relies on its lease for less than Life, to allow for a request that is still in flight.
	safeLife   = Life * 2 / 3
	renewEvery = Life / 6

	firstPoll, longestPoll = 2 * time.Millisecond, 500 * time.Millisecond
)

// Lease is held until Release. It is safe for concurrent use.
type Lease struct {
	ID    string // a UUID
	store storage.Store
	file  string
	stop  func()

	mu      sync.Mutex
	renewed time.Time
	lapses  int // how often it went unrenewed for too long
	awaited int // how many lapses WaitForCollectors has handled
}

// Take writes a lease in a folder, and renews it until Release. The subject, which may be empty, says what it protects.
func Take(ctx context.Context, s storage.Store, folder, subject string) (*Lease, error) {
	l := &Lease{ID: uuid.NewString(), store: s, renewed: now()}
	l.file = strings.TrimSuffix(folder+l.ID+"."+subject, ".")
	if err := s.Touch(ctx, l.file); err != nil {
		if !fault.IsDenied(err) { // the write may still have succeeded
			remove(ctx, s, l.file)
		}
		return nil, err
	}
	unlock := s.LockForProcess(l.file)
	keep, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for sleep(keep, renewEvery) == nil {
			// Release does not cancel this request, since it could then arrive after the removal.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewEvery)
			_ = l.renew(ctx) // Lapsed reports if too many fail
			cancel()
		}
	})
	l.stop = sync.OnceFunc(func() {
		cancel()
		renewer.Wait()
		remove(ctx, s, l.file)
		unlock()
	})
	return l, nil
}

// ForReader returns the lease of a reader in another process. Only WaitForCollectors writes or renews it.
func ForReader(s storage.Store, id, subject string) *Lease {
	l := &Lease{ID: id, store: s, file: Users + id + "." + subject + ReaderSuffix}
	l.stop = func() { remove(context.Background(), s, l.file) }
	return l
}

// now is the wall clock, because the monotonic one stands still while a machine sleeps.
func now() time.Time { return time.Now().Round(0) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func (l *Lease) renew(ctx context.Context) error {
	began := now()
	if err := l.store.Touch(ctx, l.file); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if now().Sub(l.renewed) > safeLife {
		l.lapses++
	}
	l.renewed = began
	return nil
}

// remove gives up after a timeout, since the file soon expires anyway.
func remove(ctx context.Context, s storage.Store, file string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewEvery)
	defer cancel()
	_ = s.RemoveNoSync(ctx, file)
}

// Release ends the lease.
func (l *Lease) Release() { l.stop() }

// Lapsed reports whether others may have seen the lease as expired since the last WaitForCollectors.
func (l *Lease) Lapsed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lapses > l.awaited || now().Sub(l.renewed) > safeLife
}

// NeverLapsed reports whether every renewal since Take was in time.
func (l *Lease) NeverLapsed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lapses == 0 && now().Sub(l.renewed) <= safeLife
}

// ErrLapsed ends the context of Guard. It counts as an outage, since the same call succeeds once the store answers.
var ErrLapsed = fault.Outage.Errorf("the deletion stopped, because the store did not answer or this process was paused; try again")

// Guard returns a context that ends as soon as the lease lapses, so that no retry outlives it.
func (l *Lease) Guard(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for l.NeverLapsed() {
			if sleep(ctx, time.Second) != nil {
				return
			}
		}
		cancel(ErrLapsed)
	}()
	return ctx, func() { cancel(nil) }
}

// Turn says what a collector waits for.
type Turn struct {
	ScopeID string // from Announce; empty if it may delete anything
	Scope   Set
	Shared  bool   // wait only for the collectors whose scopes overlap this one, and not for all
	Subject string // if not empty, also wait until no user has a lease on it
}

// TakeCollector returns a collector's lease, once it is that collector's turn.
func TakeCollector(ctx context.Context, s storage.Store, known *KnownScopes, turn Turn) (*Lease, error) {
	for poll := firstPoll; ; poll = min(2*poll, longestPoll) {
		l, err := Take(ctx, s, Collectors, turn.ScopeID)
		if err != nil {
			return nil, err
		}
		blockers, err := l.listLive(ctx, Collectors, func(others []Holder) []Holder {
			if turn.Shared && turn.ScopeID != "" {
				return known.inTheWay(ctx, s, others, turn.Scope)
			}
			return others
		})
		if err == nil && len(blockers) == 0 && turn.Subject != "" {
			blockers, err = l.listLive(ctx, Users, func(users []Holder) []Holder {
				return slices.DeleteFunc(users, func(u Holder) bool { return u.Subject != turn.Subject })
			})
		}
		if err == nil && len(blockers) == 0 {
			return l, nil
		}
		l.Release() // another collector may be waiting for it
		if err = cmp.Or(err, sleep(ctx, poll/2+rand.N(poll))); err != nil {
			return nil, err
		}
	}
}

// listLive returns the other live leases of a folder that choose keeps. If it keeps none, that takes one request.
func (l *Lease) listLive(ctx context.Context, folder string, choose func([]Holder) []Holder) ([]Holder, error) {
	listAt := func(at time.Time) ([]Holder, error) {
		holders, _, err := list(ctx, l.store, folder, at)
		if err != nil {
			return nil, err
		}
		return choose(slices.DeleteFunc(holders, func(h Holder) bool { return !h.Live || h.ID == l.ID })), nil
	}
	holders, err := listAt(time.Time{}) // at which no lease has expired
	if len(holders) == 0 {
		return nil, err
	}
	at, err := l.Now(ctx)
	if err != nil {
		return nil, err
	}
	return listAt(at)
}

// WaitForCollectors returns once every collector has finished that may have missed the caller's lease or
// claims, and may delete the lease itself or any of the hashes in needs. It renews a lease that has lapsed.
func (l *Lease) WaitForCollectors(ctx context.Context, known *KnownScopes, needs ...string) error {
	if l.Lapsed() {
		if err := l.renew(ctx); err != nil {
			return err
		}
	}
	l.mu.Lock()
	lapses := l.lapses
	l.mu.Unlock()

	needed := SetOf(append(slices.Clip(needs), l.ID)...)
	choose := func(collectors []Holder) []Holder { return known.inTheWay(ctx, l.store, collectors, needed) }
	for poll := firstPoll; ; poll = min(2*poll, longestPoll) {
		ahead, err := l.listLive(ctx, Collectors, choose)
		if err != nil {
			return err
		} else if len(ahead) == 0 {
			break
		}
		choose = func(collectors []Holder) []Holder { // a later one sees the caller's lease
			return slices.DeleteFunc(collectors, func(c Holder) bool {
				return !slices.ContainsFunc(ahead, func(seen Holder) bool { return seen.ID == c.ID })
			})
		}
		if err := sleep(ctx, poll); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaited = max(l.awaited, lapses)
	return nil
}

// Now renews the lease, and returns its new time by the store's clock.
func (l *Lease) Now(ctx context.Context) (time.Time, error) {
	if err := l.renew(ctx); err != nil {
		return time.Time{}, err
	}
	own, err := l.store.Stat(ctx, l.file)
	return own.Modified, err
}

// Holder is a lease as other processes see it.
type Holder struct {
	storage.Entry
	ID, Subject string
	Live        bool
}

// List returns the leases in a folder. It asks for the store's time only if it needs it.
func List(ctx context.Context, s storage.Store, folder string, clock func(context.Context) (time.Time, error)) ([]Holder, error) {
	holders, unsure, err := list(ctx, s, folder, time.Time{})
	if err != nil || !unsure {
		return holders, err
	}
	// List again after reading the clock, or a lease that was renewed in between could seem expired.
	at, err := clock(ctx)
	if err != nil {
		return nil, err
	}
	holders, _, err = list(ctx, s, folder, at)
	return holders, err
}

func list(ctx context.Context, s storage.Store, folder string, at time.Time) (holders []Holder, unsure bool, _ error) {
	entries, err := s.List(ctx, folder)
	for _, e := range entries {
		id, subject, ok := Parse(e.Name)
		if !ok {
			continue
		}
		state := s.ProcessState(e.Name)
		unsure = unsure || state == storage.Unknown
		life := Life
		if strings.HasSuffix(subject, ReaderSuffix) {
			life = protocol.HoldLife
		}
		live := state == storage.Alive || (state == storage.Unknown && at.Sub(e.Modified) < life)
		holders = append(holders, Holder{e, id, subject, live})
	}
	return holders, unsure, err
}

// Parse splits the name of a lease, or of a file that belongs to one, into the lease's id and the rest.
func Parse(file string) (id, rest string, ok bool) {
	id, rest, _ = strings.Cut(path.Base(file), ".")
	return id, rest, IsID(id)
}

// IsID reports whether id is a UUID in its canonical form.
func IsID(id string) bool {
	parsed, err := uuid.Parse(id)
	return err == nil && parsed.String() == id
}
