package client

import (
	"context"
	"encoding/json"
	"time"

	"github.com/flightsrv/flightsrv/protocol"
)

// CollectOptions steer Collect. With the zero value, it evicts nothing.
type CollectOptions struct {
	MaxSize   *int64         // evict the least recently used datasets until the rest take no more bytes
	OlderThan *time.Duration // evict those that have not been used for so long
	Grace     *time.Duration // how long a stream protects its dataset after its end; by default, as the server says
	DryRun    bool           // only tell what would go
}

// Collect deletes what crashed processes have left, and evicts datasets. It spares those that are
// pinned, being read or being written.
func (c *Client) Collect(ctx context.Context, o CollectOptions) (Collection, error) {
	seconds := func(d *time.Duration) *float64 {
		if d == nil {
			return nil
		}
		return new(d.Seconds())
	}
	return askOnce[Collection](ctx, c, protocol.CollectAction,
		protocol.Collect{MaxSize: o.MaxSize, OlderThan: seconds(o.OlderThan), Grace: seconds(o.Grace), DryRun: o.DryRun})
}

// VerifyOptions steer Verify. The zero value is ready to use.
type VerifyOptions struct {
	Dataset  string // by default, the whole cache
	Progress func(protocol.Progress)
}

// Verify has the server check every byte. Damage is in the result, and is no error. The next Warm
// of a damaged dataset's source mends it.
func (c *Client) Verify(ctx context.Context, o VerifyOptions) (v Verification, err error) {
	err = c.persist(ctx, func() (bool, error) {
		return false, c.act(ctx, protocol.VerifyAction, protocol.Verify{Dataset: o.Dataset, Progress: o.Progress != nil}, func(data []byte) error {
			var update protocol.Update
			if json.Unmarshal(data, &update) != nil || update.Progress == nil || o.Progress == nil {
				return json.Unmarshal(data, &v)
			}
			o.Progress(*update.Progress)
			return nil
		})
	})
	return v, err
}
