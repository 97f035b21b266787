package cache

import (
	"context"
	"encoding/json"

	"github.com/flightsrv/flightsrv/protocol"
)

func originFile(id ID) string { return originsDir + string(id) + ".json" }

// SetOrigin records where a dataset came from, unless that is known.
func (c *Cache) SetOrigin(ctx context.Context, id ID, o protocol.Origin) error {
	if c.origin(ctx, id) != nil {
		return nil
	}
	return c.point(ctx, id, func() error { return c.store.Save(ctx, originFile(id), encode(o)) })
}

// origin is nil if the record cannot be read. No row depends on it.
func (c *Cache) origin(ctx context.Context, id ID) (o *protocol.Origin) {
	if data, err := c.store.Load(ctx, originFile(id)); err != nil || json.Unmarshal(data, &o) != nil {
		return nil
	}
	return o
}
