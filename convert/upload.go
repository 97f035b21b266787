package convert

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/util"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/internal/wire/options"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

const (
	minUploads    = 4 // so that one client can keep the uploads of a few splits open
	uploadTimeout = 30 * time.Second
)

// Batches converts a stream of batches. If the reader ends with an error, nothing is published.
func (c *Converter) Batches(ctx context.Context, r array.RecordReader, o Options) (none protocol.Description, _ error) {
	request := c.names.next()
	o, conv, err := c.newUpload(ctx, r, o)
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
	all, err := c.write(ctx, draft, conv)
	if err != nil {
		return none, err
	}
	return c.publishUpload(ctx, request, draft, conv, all, o)
}

// publishUpload makes the rows a dataset, and saves its fingerprint and its name.
func (c *Converter) publishUpload(ctx context.Context, request int64, draft *cache.Draft, conv *conversion, all result, o Options) (none protocol.Description, _ error) {
	origin := o.origin()
	origin.Uploaded = true
	made, err := conv.publish(ctx, draft, all, origin)
	if err == nil && o.Fingerprint != "" {
		_, err = draft.SaveKey(ctx, o.uploadKey(), made.Dataset)
	}
	if err != nil {
		return none, err
	}
	return c.applyNaming(ctx, request, made, cache.Naming{Name: o.Name}, o)
}

// newUpload returns the checked options, and the conversion of a stream of batches.
func (c *Converter) newUpload(ctx context.Context, r array.RecordReader, o Options) (_ Options, _ *conversion, err error) {
	if o, err = c.uploadOptions(ctx, o); err != nil {
		return o, nil, err
	}
	fields, err := format.Fields(r.Schema(), o.rules)
	if err != nil {
		return o, nil, source.Error("", err)
	}
	upload := &uploadReader{live: r, room: c.newUploadMeter()}
	open := func([]string) ([]format.Segment, error) {
		return []format.Segment{{Schema: r.Schema(), Read: upload.read}}, nil
	}
	upload.conv, err = newConversion([]format.Unit{{Fields: fields, Segments: 1, Open: open}}, o.rules, o)
	if err == nil {
		upload.conv.uploaded = fields
	}
	return o, upload.conv, err
}

// uploadReader reads a stream of batches, and after a restart repeats those that have arrived.
type uploadReader struct {
	live  array.RecordReader
	conv  *conversion
	room  *roomMeter
	spool *format.Spool // nil if the conversion cannot restart
}

func (u *uploadReader) read(_ context.Context, resources format.Resources, emit format.Emit) (err error) {
	isCompact := func(s schema.Storage) bool { return s != schema.Lists }
	isGuessed := func(c mediaColumn) bool { return !c.isCertain }
	if u.spool != nil {
		err = format.Replay([]*format.Spool{u.spool}, func(columns []arrow.Array, _ int64) error { return emit(columns, 0) })
	} else if slices.ContainsFunc(u.conv.storagesFor(&shapeinfer.Summary{}), isCompact) || slices.ContainsFunc(u.conv.columnsToCheck(), isGuessed) {
		u.spool, err = format.NewSpool(resources)
	}
	for err == nil && u.live.Next() {
		batch := u.live.RecordBatch()
		if err = format.CheckRows(batch); err == nil {
			err = u.room.add(util.TotalRecordSize(batch))
		}
		if err == nil && u.spool != nil {
			err = u.spool.Add(batch.Columns())
		}
		if err == nil {
			err = emit(batch.Columns(), 0)
		}
	}
	return cmp.Or(err, u.live.Err())
}

// uploadOptions is prepare, but also refuses the options that only files take.
func (c *Converter) uploadOptions(ctx context.Context, o Options) (Options, error) {
	switch text := cmp.Or(options.TextOnly(o.Reading)...); {
	case text != "":
		return o, fault.Invalid.Errorf("an upload is neither text nor a database, so %s does not apply; leave that out", fault.Option(text))
	case o.Format != "" || o.Query != "":
		return o, fault.Invalid.Errorf("an upload is neither text nor a database, so %s or %s does not apply; leave that out", fault.Option("format"), fault.Option("query"))
	case o.Version != "" || o.Config != "":
		return o, fault.Invalid.Errorf("an upload has no versions or configurations, so neither %s nor %s applies; leave them out", fault.Option("version"), fault.Option("config"))
	case len(o.Exclude) > 0:
		return o, fault.Invalid.Errorf("an upload has no files, so %s does not apply; to leave out columns, name the others with %s", fault.Option("exclude"), fault.Option("columns"))
	case len(o.Files) > 0:
		return o, fault.Invalid.Errorf("an upload cannot bring the files that its rows name; write the rows as Parquet, and convert that with %s", fault.Option("files"))
	case splits.IsChosen(o.Split) || o.PerFile != nil:
		return o, fault.Invalid.Errorf("an upload has no files, so neither %s nor %s applies; leave them out", fault.Option("split"), fault.Option("per_file"))
	}
	return c.prepare(ctx, o)
}

// Lookup finds and names the dataset that Batches has made with the same fingerprint and options.
func (c *Converter) Lookup(ctx context.Context, o Options) (none protocol.Description, _ error) {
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
