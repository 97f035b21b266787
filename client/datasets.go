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

// ListFiles gives a description the file URLs that it had no room for, in place of its UnlistedFiles.
func (c *Client) ListFiles(ctx context.Context, d *Description) (err error) {
	if d.UnlistedFiles != nil {
		if d.FileURLs, err = c.files(ctx, d.ID, 0); err != nil {
			return err
		}
		d.UnlistedFiles = nil
	}
	for i := range d.Groups {
		if g := &d.Groups[i]; g.UnlistedFiles != nil {
			if g.FileURLs, err = c.files(ctx, d.ID, i); err != nil {
				return err
			}
			g.UnlistedFiles = nil
		}
	}
	return nil
}

func (c *Client) files(ctx context.Context, id string, group int) (urls []string, _ error) {
	for q := (protocol.FileQuery{Dataset: id, Group: group}); ; {
		list, err := ask[protocol.FileList](ctx, c, protocol.FilesAction, q)
		if err != nil {
			return nil, err
		}
		if urls, q.Cursor = append(urls, list.FileURLs...), list.Next; list.Next == 0 {
			return urls, nil
		}
	}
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
