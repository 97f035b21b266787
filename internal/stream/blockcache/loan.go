package blockcache

import (
	"slices"
	"time"
)

// staleAfter is how long a copy must go unused before a loan may have its room.
const staleAfter = 10 * time.Minute

// Loan is a part of the budget, lent for a file that only adds speed.
type Loan struct {
	cache  *Cache
	size   int64
	revoke func()
}

// NewLoan returns a loan of nothing. If copies need its room, the Cache ends it and calls revoke, which must not call
// the Cache.
func (c *Cache) NewLoan(revoke func()) *Loan { return &Loan{cache: c, revoke: revoke} }

// Take begins the loan, if it has room and leaves keep bytes of the budget for copies. Limit must have succeeded.
func (l *Loan) Take(size, keep int64) bool {
	c := l.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	c.measureIfStale()
	lent, stale := size, int64(0)
	for _, other := range c.loans {
		lent += other.size
	}
	for _, e := range c.idle.Values() {
		if !e.isStale() {
			break
		}
		stale += e.size
	}
	if lent+keep > c.space.limit || c.used-stale+size > c.space.limit {
		return false
	}
	c.evictIdle(size)
	l.size, c.loans, c.used = size, append(c.loans, l), c.used+size
	return true
}

// Return ends the loan, if it has not ended.
func (l *Loan) Return() {
	l.cache.mu.Lock()
	defer l.cache.mu.Unlock()
	l.end()
}

func (l *Loan) end() {
	c := l.cache
	if i := slices.Index(c.loans, l); i >= 0 {
		c.loans, c.used = slices.Delete(c.loans, i, i+1), c.used-l.size
	}
}

func (l *Loan) cancel() {
	l.end()
	l.revoke()
}

func (e *entry) isStale() bool { return time.Since(e.lastHeld) >= staleAfter }
