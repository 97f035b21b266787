package convert

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/source"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	minUploads     = 4 // so that one client can write a few splits in turn
	uploadPatience = 30 * time.Second
)

// Batches converts a stream of batches. If the reader ends with an error, nothing is published.
func (c *Converter) Batches(ctx context.Context, r array.RecordReader, o Options) (none protocol.Description, err error) {
	if err := o.Check(); err != nil {
		return none, err
	}
	request := c.naming.number()
	p, err := newPlan([]source.Segment{source.Upload(r, false)}, o)
	if err != nil {
		return none, err
	}
	wait, cancel := context.WithTimeoutCause(ctx, uploadPatience,
		fault.TooLarge.Errorf("too many uploads are open; finish some, or raise the server's --memory"))
	defer cancel()
	if c.uploads.Acquire(wait, 1) != nil {
		return none, context.Cause(wait)
	}
	defer c.uploads.Release(1)

	draft := c.cache.NewDraft()
	defer draft.Discard()
	dataset, cached, err := c.convert(ctx, draft, p, []source.Segment{source.Upload(r, p.mayRestart())}, func() error { return nil })
	if err == nil {
		origin := o.origin()
		origin.Uploaded = true
		err = c.cache.SetOrigin(dataset.ID, origin)
	}
	if err == nil && o.Fingerprint != "" {
		_, err = c.cache.Record(o.uploadKey(), dataset)
	}
	if err != nil {
		return none, err
	}
	return c.nameUpload(request, dataset, o.Name, cached)
}

// Lookup does what Batches would, if an earlier call of that had the same fingerprint and options.
func (c *Converter) Lookup(o Options) (none protocol.Description, err error) {
	if err := o.Check(); err != nil {
		return none, err
	}
	dataset := c.cache.Lookup(o.uploadKey())
	if dataset == nil {
		return none, fault.NotFound.Errorf("no upload had the fingerprint %.80q and these options; upload the rows", o.Fingerprint)
	}
	if err := c.cache.Keep(dataset.ID); err != nil {
		return none, err
	}
	return c.nameUpload(c.naming.number(), dataset, o.Name, true)
}

func (o Options) uploadKey() cache.Key { return o.key("upload " + o.Fingerprint) }

func (c *Converter) nameUpload(request int64, d *cache.Dataset, name string, cached bool) (description protocol.Description, err error) {
	if name != "" {
		pointer := cache.Name{Name: name, ID: d.ID}
		if superseded, err := c.naming.point(request, pointer, func() error { return c.cache.SetName(pointer) }); err != nil {
			return description, err
		} else if superseded {
			name = ""
		}
	}
	description = c.cache.Describe(d, name)
	description.Cached = cached
	return description, nil
}
