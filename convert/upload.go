package convert

import (
	"cmp"
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/convert/internal/source"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	minUploads     = 4 // so that one client can write a few splits in turn
	uploadPatience = 30 * time.Second
)

// Batches converts a stream of batches. If the reader ends with an error, nothing is published.
func (c *Converter) Batches(ctx context.Context, r array.RecordReader, o Options) (protocol.Description, error) {
	var none protocol.Description
	request := c.naming.number()
	o, err := c.uploadOptions(ctx, o)
	if err != nil {
		return none, err
	}
	p, err := planUpload(r, o)
	if err != nil {
		return none, err
	}
	wait, cancel := context.WithTimeoutCause(ctx, uploadPatience,
		fault.Busy.Errorf("too many uploads are open; finish some, or raise the server's %s", fault.Setting("memory")))
	defer cancel()
	if c.uploads.Acquire(wait, 1) != nil {
		return none, context.Cause(wait)
	}
	defer c.uploads.Release(1)

	draft := c.cache.NewDraft(ctx)
	defer draft.Discard()
	all, err := c.write(ctx, draft, p)
	if err != nil {
		return none, err
	}
	return c.publishUpload(ctx, request, draft, p, all, o)
}

// publishUpload makes the rows a dataset, and writes what points at it.
func (c *Converter) publishUpload(ctx context.Context, request int64, draft *cache.Draft, p *plan, all result, o Options) (none protocol.Description, _ error) {
	origin := o.origin()
	origin.Uploaded = true
	made, err := p.publish(ctx, draft, all, origin)
	if err == nil && o.Fingerprint != "" {
		_, err = draft.SaveKey(ctx, o.uploadKey(), made.Dataset)
	}
	if err != nil {
		return none, err
	}
	return c.keep(ctx, request, made, cache.Naming{Name: o.Name}, o)
}

// planUpload has the batches spooled only if they may be needed again.
func planUpload(r array.RecordReader, o Options) (*plan, error) {
	rules, err := o.uploadRules()
	if err != nil {
		return nil, err
	}
	u, err := source.Upload(r, rules, false)
	if err != nil {
		return nil, err
	}
	p, err := newPlan([]source.Unit{u}, rules, o)
	if err == nil && p.mayRestart() {
		u, err = source.Upload(r, rules, true)
		p.units[0].Open = u.Open
	}
	return p, err
}

// uploadOptions checks the options, and looks up the dataset that they name.
func (c *Converter) uploadOptions(ctx context.Context, o Options) (Options, error) {
	if _, err := o.uploadRules(); err != nil {
		return o, err
	}
	return c.withReference(ctx, o)
}

func (o Options) uploadRules() (*reading.Rules, error) {
	rules, err := o.rules()
	if err != nil {
		return nil, err
	}
	if flag := rules.TextFlag(); flag != "" || o.Format != "" || o.Query != "" {
		return nil, fault.Invalid.Errorf("an upload is neither text nor a database, so %s does not apply; leave that out", cmp.Or(flag, "--format or --query"))
	} else if len(o.Exclude) > 0 {
		return nil, fault.Invalid.Errorf("an upload has no files, so --exclude does not apply; to leave out columns, name the others with --columns")
	} else if discover.PicksSplit(o.Split) || o.PerFile != nil {
		return nil, fault.Invalid.Errorf("an upload has no files, so neither --split nor --per-file applies; leave them out")
	}
	return rules, nil
}

// Lookup does what Batches would, if an earlier call of that had the same fingerprint and options.
func (c *Converter) Lookup(ctx context.Context, o Options) (protocol.Description, error) {
	var none protocol.Description
	o, err := c.uploadOptions(ctx, o)
	if err != nil {
		return none, err
	}
	draft := c.cache.NewDraft(ctx)
	defer draft.Discard()
	dataset, err := draft.Lookup(ctx, o.uploadKey())
	if err != nil {
		return none, err
	} else if dataset == nil {
		return none, fault.NotFound.Errorf("no upload had the fingerprint %.80q and these options; upload the rows", o.Fingerprint)
	}
	return c.keep(ctx, c.naming.number(), outcome{Dataset: dataset, cached: true}, cache.Naming{Name: o.Name}, o)
}

func (o Options) uploadKey() cache.Key { return o.key("upload " + o.Fingerprint) }
