package convert

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/units"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	minUploads    = 4 // so that one client can keep the uploads of a few splits open
	uploadTimeout = 30 * time.Second
)

// Batches converts a stream of batches. If the reader ends with an error, nothing is published.
func (c *Converter) Batches(ctx context.Context, r array.RecordReader, o Options) (protocol.Description, error) {
	var none protocol.Description
	request := c.names.next()
	o, err := c.uploadOptions(ctx, o)
	if err != nil {
		return none, err
	}
	p, err := uploadConversion(r, o)
	if err != nil {
		return none, err
	}
	wait, cancel := context.WithTimeoutCause(ctx, uploadTimeout,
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

// publishUpload makes the rows a dataset, and saves its fingerprint and its name.
func (c *Converter) publishUpload(ctx context.Context, request int64, draft *cache.Draft, p *conversion, all result, o Options) (none protocol.Description, _ error) {
	origin := o.origin()
	origin.Uploaded = true
	made, err := p.publish(ctx, draft, all, origin)
	if err == nil && o.Fingerprint != "" {
		_, err = draft.SaveKey(ctx, o.uploadKey(), made.Dataset)
	}
	if err != nil {
		return none, err
	}
	return c.applyNaming(ctx, request, made, cache.Naming{Name: o.Name}, o)
}

// uploadConversion returns the conversion of an upload. Its batches are spooled only if it may restart.
func uploadConversion(r array.RecordReader, o Options) (p *conversion, _ error) {
	rules, err := o.rules()
	if err != nil {
		return nil, err
	}
	u, err := units.Upload(r, rules, func() bool { return p.mayRestart() })
	if err != nil {
		return nil, err
	}
	return newConversion([]format.Unit{u}, rules, o)
}

// uploadOptions checks the options, and looks up the dataset that they name.
func (c *Converter) uploadOptions(ctx context.Context, o Options) (Options, error) {
	rules, err := o.rules()
	switch {
	case err != nil:
		return o, err
	case rules.TextOption() != "":
		return o, fault.Invalid.Errorf("an upload is neither text nor a database, so %s does not apply; leave that out", fault.Option(rules.TextOption()))
	case o.Format != "" || o.Query != "":
		return o, fault.Invalid.Errorf("an upload is neither text nor a database, so %s or %s does not apply; leave that out", fault.Option("format"), fault.Option("query"))
	case len(o.Exclude) > 0:
		return o, fault.Invalid.Errorf("an upload has no files, so %s does not apply; to leave out columns, name the others with %s", fault.Option("exclude"), fault.Option("columns"))
	case splits.IsChosen(o.Split) || o.PerFile != nil:
		return o, fault.Invalid.Errorf("an upload has no files, so neither %s nor %s applies; leave them out", fault.Option("split"), fault.Option("per_file"))
	}
	return c.withReference(ctx, o)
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
	return c.applyNaming(ctx, c.names.next(), outcome{Dataset: dataset, cached: true}, cache.Naming{Name: o.Name}, o)
}

func (o Options) uploadKey() cache.Key { return o.key("upload " + o.Fingerprint) }
