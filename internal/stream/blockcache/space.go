package blockcache

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

const (
	measureEvery = 250 * time.Millisecond
	// After a write has found no room, the free space that the system reports is doubted for this long. It ignores quotas.
	doubtFor = 2 * time.Second
	// A disk with less room than this is full, and not just too small for a request.
	minRoom = 32 << 20
	// Readers that wait for room ask again more often than this, here or through their clients.
	outageEndsAfter = 5 * time.Second
)

// space follows the room on the disk, which other programs take and give back.
type space struct {
	room     int64 // the free space, and what the copies take
	budget   int64 // the most that the limit has been
	limit    int64 // now
	measured time.Time

	ceiling int64 // of the limit, since a write failed
	failed  time.Time

	outage  outage.Outage
	refused time.Time // when a reader last found no room
}

// Outages returns one while readers find no room. It also evicts what no longer fits.
func (c *Cache) Outages() []outage.Outage {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dir != nil {
		c.measureIfStale()
	}
	if time.Since(c.space.refused) > outageEndsAfter {
		return nil
	}
	return []outage.Outage{c.space.outage}
}

// IsCrowded reports whether a request that does not fit the budget should wait for room, and not be refused. That
// is so if the disk is full, or if the request resumes a stream and other programs keep the budget down.
func (c *Cache) IsCrowded(resumes bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return (c.config.Limit == 0 || c.space.budget < c.config.Limit) && (resumes || c.space.room < minRoom)
}

// NoRoom returns the error for a reader that has to wait until the budget has some bytes.
func (c *Cache) NoRoom(bytes int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.noRoom(fmt.Sprintf("%s are needed, and they may take %s", display.Size(bytes), display.Size(c.space.budget)))
}

// The methods below are called with c.mu held.

func (c *Cache) noRoom(cause string) error {
	s := &c.space
	if time.Since(s.refused) > outageEndsAfter {
		s.outage = outage.Outage{Kind: outage.Disk, Awaited: "room on the disk of " + c.config.Parent, Since: time.Now()}
	}
	s.refused = time.Now()
	s.outage.Err = fault.DiskFull.Errorf("the disk of %s has no room for copies of blocks (%s); make room there, or give the server another %s",
		c.config.Parent, cause, fault.Setting("disk_dir"))
	return outage.Temporary(s.outage.Awaited, s.outage.Err)
}

// checkRoom fails if the items would not fit even if all other copies were evicted. That saves fetching them in vain.
func (c *Cache) checkRoom(items []*Item) error {
	if !slices.ContainsFunc(items, func(item *Item) bool { return c.entries[item.Name] == nil }) {
		return nil
	}
	total, counted := int64(0), make(map[string]bool)
	for _, item := range items {
		if !counted[item.Name] {
			total, counted[item.Name] = total+item.Size, true
		}
	}
	if c.measureIfStale(); total > c.space.room {
		return c.noRoom(fmt.Sprintf("a batch needs %s, and there is room for %s", display.Size(total), display.Size(c.space.room)))
	}
	return nil
}

func (c *Cache) measureIfStale() {
	if time.Since(c.space.measured) >= measureEvery {
		c.measure()
	}
}

// measure sets the limit from the free space, and evicts what is over it. A tenth of the room is always left to others.
func (c *Cache) measure() {
	s := &c.space
	s.room, s.measured = c.config.FreeDisk(c.dir.Path)+c.stored(), time.Now()
	before := s.budget
	if len(c.loans) == 0 { // their files may not have taken their room yet
		s.budget = max(s.budget, min(cmp.Or(c.config.Limit, s.room/2), s.room/10*9))
	}
	if s.limit = min(s.budget, s.room/10*9); time.Since(s.failed) < doubtFor {
		s.limit = min(s.limit, s.ceiling)
	}
	if s.limit < s.budget || before == 0 {
		c.evictIdle(0)
	}
}

// shrink follows a write that found no room. Copies by rows go first, since their files may be growing.
func (c *Cache) shrink() {
	for len(c.loans) > 0 {
		c.loans[0].cancel()
	}
	c.space.ceiling, c.space.failed = c.stored()/10*9, time.Now()
	c.measure()
}

// stored returns the bytes that are on the disk, without those that are being fetched.
func (c *Cache) stored() int64 { return c.used - c.fetchingBytes }
