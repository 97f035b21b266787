package cache

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// The files in usesDir are empty. Each is named by an id and one of these suffixes, and its time says when that last happened.
const (
	usedSuffix       = ""            // it was converted, found, named or pinned, or a command read it
	servedSuffix     = ".served"     // a server's stream ended; it also follows the id in that stream's lease
	openedSuffix     = ".opened"     // a program opened it while it had never been streamed
	supersededSuffix = ".superseded" // a name moved on from it

	// This one is written before the manifest, and removed before the first stream. So a lost write, or a
	// dataset of an older release, counts as streamed.
	unstreamedSuffix = ".unstreamed"
)

var useSuffixes = []string{usedSuffix, servedSuffix, openedSuffix, supersededSuffix, unstreamedSuffix}

func useFile(id ID, suffix string) string { return usesDir + string(id) + suffix }

// useTimes holds the times of one dataset's files in usesDir, by their suffixes.
type useTimes map[string]time.Time

func (u useTimes) has(suffix string) bool {
	_, found := u[suffix]
	return found
}

func (c *Cache) listUses(ctx context.Context) (map[ID]useTimes, error) {
	entries, err := c.store.List(ctx, usesDir)
	uses := make(map[ID]useTimes)
	for _, e := range entries {
		stem, _, _ := strings.Cut(e.Name[len(usesDir):], ".")
		if id, suffix := ID(stem), e.Name[len(usesDir)+len(stem):]; isHash(stem) && slices.Contains(useSuffixes, suffix) {
			if uses[id] == nil {
				uses[id] = make(useTimes)
			}
			uses[id][suffix] = e.Modified
		}
	}
	return uses, err
}

// noteNew marks a dataset, whose manifest is about to be written, as never streamed.
func (c *Cache) noteNew(ctx context.Context, id ID) {
	_ = c.store.Touch(ctx, useFile(id, unstreamedSuffix))
}

// noteStreamed records that a checkpoint may come to depend on a dataset. A pin counts too, because it is
// the only sign that a read-only server streams it.
func (c *Cache) noteStreamed(ctx context.Context, id ID) {
	file := useFile(id, unstreamedSuffix)
	if marked, err := c.exists(ctx, file); !marked && err == nil {
		return
	}
	err := c.store.Remove(ctx, file)
	if err != nil {
		c.lockMark(ctx, id)
	}
	if fault.IsDenied(err) {
		c.leases.readOnlyNotice.Do(func() {
			c.log.Info("this process cannot record its streams, so pin what it reads, or a collection may delete that once it is superseded")
		})
	} else if err != nil && ctx.Err() == nil {
		c.log.Warn("a dataset still counts as never streamed, so a collection may delete it once it is superseded", "id", id, "error", err)
	}
}

// NoteOpened records that a program is about to stream a dataset. See OpenedLife.
func (c *Cache) NoteOpened(ctx context.Context, id ID) {
	if unstreamed, _ := c.exists(ctx, useFile(id, unstreamedSuffix)); unstreamed {
		_ = c.store.Touch(ctx, useFile(id, openedSuffix)) // a read-only server cannot
	}
}

// noteSuperseded records that a name has left a dataset. After an error, the dataset only stays for longer.
func (c *Cache) noteSuperseded(ctx context.Context, id ID) {
	if c.isMarkLocked(id) {
		c.noteStreamed(ctx, id)
	}
	if c.CheckCached(ctx, id) == nil {
		_ = c.store.Touch(ctx, useFile(id, supersededSuffix))
	}
}
