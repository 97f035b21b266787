package cache

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/flightsrv/flightsrv/protocol"
)

func originFile(id ID) string { return originsDir + string(id) + ".json" }

// setOrigin records where a dataset came from, unless that is recorded. The caller holds the dataset.
func (c *Cache) setOrigin(ctx context.Context, id ID, o protocol.Origin) error {
	if c.Origin(ctx, id) != nil {
		return nil
	}
	return c.store.Save(ctx, originFile(id), encode(o))
}

// Origin tells what a dataset was made from. It returns nil if the record cannot be read, because no row depends on it.
func (c *Cache) Origin(ctx context.Context, id ID) (o *protocol.Origin) {
	if data, err := c.store.Load(ctx, originFile(id)); err != nil || json.Unmarshal(data, &o) != nil {
		return nil
	}
	return o
}

// ClosestMap returns the most recent of the maps with the highest score, or nil if none scores above 0.
func (c *Cache) ClosestMap(ctx context.Context, score func(*protocol.Mapped) int) (closest *protocol.Mapped, _ error) {
	origins, err := c.listHashes(ctx, originsDir, ".json")
	if err != nil {
		return nil, err
	}
	best, bestID := 1, ""
	err = c.loadEach(ctx, origins, func(id string, data []byte) {
		var o protocol.Origin
		if json.Unmarshal(data, &o) != nil || o.Map == nil {
			return
		}
		if s := score(o.Map); cmp.Or(s-best, origins[id].Modified.Compare(origins[bestID].Modified)) > 0 {
			closest, best, bestID = o.Map, s, id
		}
	})
	return closest, err
}
