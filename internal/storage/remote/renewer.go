package remote

import (
	"context"
	"sync"
	"time"
)

const (
	renewAhead = 5 * time.Minute // or half of the credentials' life, if that is less
	// The pauses after a renewal that failed, with credentials that are still valid and without.
	slowRenewal, quickRenewal = 10 * time.Second, time.Second
	clockSkew                 = time.Minute // the store may take credentials for expired this much earlier
)

// CredentialsOutage is the failure of a service or a program that gives credentials. It is no refusal.
type CredentialsOutage struct {
	Cloud, Cause string
	IsBusy       bool // the service has answered, with a status such as 503, so its address is right
}

func (e CredentialsOutage) Error() string {
	return "the " + e.Cloud + " credential service fails (" + e.Cause + ")"
}

// RetryableError keeps the AWS SDK from repeating a request, since its credential providers have their own retries.
func (CredentialsOutage) RetryableError() bool { return false }

// Renewer keeps credentials that expire, and renews them in the background. If that fails, it goes on giving the old
// ones, even after their time: AWS accepts them during an outage of its own, and [Credentials] explains a refusal.
type Renewer[T any] struct {
	// Fetch gets credentials, and their expiry, which is zero if they have none. isFirst is true until it has succeeded.
	Fetch func(ctx context.Context, isFirst bool) (T, time.Time, error)

	mu                  sync.Mutex
	value               T
	count               int // of the fetches that succeeded
	expires, due, until time.Time
	pausedUntil         time.Time
	err                 error         // of the latest fetch
	running             chan struct{} // nil unless a fetch is running
}

// Get returns the credentials. It fails only if there have never been any.
func (r *Renewer[T]) Get(ctx context.Context) (T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	isPast := func(t time.Time) bool { return r.count == 0 || (!r.expires.IsZero() && !now.Before(t)) }
	if r.running == nil && isPast(r.due) && (r.count == 0 || now.After(r.pausedUntil)) {
		r.running = make(chan struct{})
		go r.fetch(r.count == 0)
	}
	if running := r.running; running != nil && isPast(r.until) {
		var impatience <-chan time.Time
		if r.count > 0 && r.err != nil {
			impatience = time.After(probeWait / 2)
		}
		r.mu.Unlock()
		select {
		case <-running:
		case <-impatience:
		case <-ctx.Done():
		}
		r.mu.Lock()
	}
	if r.count > 0 {
		return r.value, nil
	} else if r.running != nil && ctx.Err() != nil {
		return r.value, ctx.Err()
	}
	return r.value, r.err
}

func (r *Renewer[T]) fetch(isFirst bool) {
	ctx, cancel := context.WithTimeout(context.Background(), searchTimeout)
	defer cancel()
	value, expires, err := r.Fetch(ctx, isFirst)
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if r.err = err; err == nil {
		life := max(expires.Sub(now), 0)
		r.value, r.count, r.expires = value, r.count+1, expires.Round(0) // the monotonic clock stands still while a machine sleeps
		r.due, r.until = r.expires.Add(-min(renewAhead, life/2)), r.expires.Add(-min(clockSkew, life/10))
	}
	switch left := r.until.Sub(now); {
	case left <= 0:
		r.pausedUntil = now.Add(quickRenewal)
	case err != nil:
		r.pausedUntil = now.Add(min(slowRenewal, left))
	}
	close(r.running)
	r.running = nil
}

// Expire makes the next Get fetch again, because the store says that the credentials have expired.
func (r *Renewer[T]) Expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := time.Now(); r.expires.IsZero() || now.Before(r.until) {
		r.expires, r.due, r.until, r.pausedUntil = now, now, now, time.Time{}
	}
}

// Renewals is a [Renewer] of any type.
type Renewals interface {
	// state counts the renewals. If the credentials may have expired, it also returns why they could not be renewed.
	state() (count int, failure error)
}

func (r *Renewer[T]) state() (count int, failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Until(r.expires) < clockSkew {
		failure = r.err
	}
	return r.count, failure
}
