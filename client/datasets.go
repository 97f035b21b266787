package client

import (
	"context"

	"github.com/flightsrv/flightsrv/protocol"
)

// List describes each name's dataset, and then those that have none.
func (c *Client) List(ctx context.Context) ([]Description, error) {
	return ask[[]Description](ctx, c, protocol.ListAction, struct{}{})
}

// Inspect describes a dataset, given its name, its id or a unique prefix of that.
func (c *Client) Inspect(ctx context.Context, dataset string) (Description, error) {
	return ask[Description](ctx, c, protocol.InspectAction, protocol.Target{Dataset: dataset})
}

// Remove drops a name. The dataset goes once no other name, pin or reader holds it.
// With the last name, this client's own hold ends.
func (c *Client) Remove(ctx context.Context, dataset string) (Removal, error) {
	r, err := askOnce[Removal](ctx, c, protocol.RemoveAction, protocol.Target{Dataset: dataset})
	if err != nil || len(r.KeptBy) > 0 || !c.holds.has(r.ID) {
		return r, err
	}
	deleted, err := c.Release(ctx, r.ID)
	r.Deleted = r.Deleted || len(deleted) > 0
	return r, err
}

// Pin keeps a dataset in the cache until Unpin, even if it loses its names.
func (c *Client) Pin(ctx context.Context, dataset string) (Description, error) {
	return ask[Description](ctx, c, protocol.PinAction, protocol.Target{Dataset: dataset})
}

// Unpin drops a dataset's pins. If it was removed meanwhile, it now goes.
func (c *Client) Unpin(ctx context.Context, dataset string) (Removal, error) {
	return askOnce[Removal](ctx, c, protocol.UnpinAction, protocol.Target{Dataset: dataset})
}

// Jobs lists recent jobs, newest first.
func (c *Client) Jobs(ctx context.Context, q JobQuery) ([]Job, error) {
	return ask[[]Job](ctx, c, protocol.JobsAction, q)
}

// Cancel ends a job, for all who wait on it, and returns it. One that has ended stays as it is.
func (c *Client) Cancel(ctx context.Context, job string) (Job, error) {
	return ask[Job](ctx, c, protocol.CancelAction, protocol.JobTarget{Job: job})
}

// Version identifies the server's build.
func (c *Client) Version(ctx context.Context) (Version, error) {
	return ask[Version](ctx, c, protocol.VersionAction, struct{}{})
}
