package client

import (
	"context"
	"time"

	"github.com/flightsrv/flightsrv/protocol"
)

// GCOptions steer GC. With the zero value, it evicts only superseded datasets that were never streamed.
type GCOptions struct {
	MaxSize    *int64         // evict the least recently used datasets until the rest take no more bytes
	OlderThan  *time.Duration // evict those that have not been used for so long
	Superseded *time.Duration // evict those that have been superseded, and not used, for so long
	Grace      *time.Duration // how long a stream protects its dataset after its end; by default, as the server says
	DryRun     bool           // only tell what would go
}

// GC deletes what crashed processes have left, and evicts datasets. It spares those that are
// pinned, being read or being written.
func (c *Client) GC(ctx context.Context, o GCOptions) (Collection, error) {
	seconds := func(d *time.Duration) *float64 {
		if d == nil {
			return nil
		}
		return new(d.Seconds())
	}
	return askOnce[Collection](ctx, c, protocol.GCAction,
		protocol.GC{MaxSize: o.MaxSize, OlderThan: seconds(o.OlderThan), Superseded: seconds(o.Superseded), Grace: seconds(o.Grace), DryRun: o.DryRun})
}

// VerifyOptions steer Verify. The zero value is ready to use.
type VerifyOptions struct {
	Dataset  string // by default, the whole cache
	Progress func(Progress)
}

// Verify has the server check every byte. Damage is in the result, and is no error. The next Warm
// of a damaged dataset's source mends it.
func (c *Client) Verify(ctx context.Context, o VerifyOptions) (Verification, error) {
	return follow[Verification](ctx, c, protocol.VerifyAction, protocol.Verify{Dataset: o.Dataset, Progress: true}, o.Progress, nil)
}

// PreloadOptions steer Preload. The zero value is ready to use.
type PreloadOptions struct {
	Progress func(Progress)
	Warn     func(message string) // is told if the dataset does not fit
}

// Preload has the server fetch, map and check a cached dataset, so that the first epoch is a warm one.
func (c *Client) Preload(ctx context.Context, dataset string, o PreloadOptions) (Description, error) {
	return follow[Description](ctx, c, protocol.PreloadAction, protocol.Preload{Dataset: dataset, Progress: true}, o.Progress, o.Warn)
}
