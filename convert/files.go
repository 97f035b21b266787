package convert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/source"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/internal/meter"
	"github.com/flightsrv/flightsrv/protocol"
)

// Files converts files, folders and globs, or a query on a database, into one dataset, unless the cache already holds it.
func (c *Converter) Files(ctx context.Context, sources []string, o Options) (none protocol.Description, err error) {
	in := &input{request: c.naming.number(), draft: c.cache.NewDraft(ctx)}
	defer in.draft.Discard()
	if in.rules, err = o.rules(); err != nil {
		return none, err
	}
	in.host, _ = os.Hostname() // it labels the sources, and tells local databases apart
	if in.sources, err = o.Roots.absolute(sources); err != nil {
		return none, err
	}
	if i := slices.IndexFunc(in.sources, files.TakesQuery); i >= 0 {
		if len(in.sources) > 1 {
			return none, files.Blame(files.Redact(in.sources[i]), errors.New("a database must be the only source; convert the others apart"))
		}
		location, err := o.database(in.sources[0])
		if err != nil {
			return none, err
		}
		return c.query(ctx, in, files.Redact(in.sources[0]), location, o)
	}
	finder := files.Finder{Allow: o.Roots.allow, Skip: c.cache.IsAt, Warn: o.Warn, Text: files.TextFormat(o.Format), Buckets: lister{ctx, c.buckets}}
	if in.files, err = finder.Find(in.sources); err != nil {
		return none, err
	}
	if len(in.files) == 1 && in.files[0].Format == files.SQLite {
		return c.query(ctx, in, in.files[0].Path, in.files[0].Path, o)
	}
	files.Place(in.files, in.sources)

	// The key is not known until the files are hashed, and that is worth sharing too.
	listing := []string{source.Readers()}
	for _, f := range in.files {
		listing = append(listing, cmp.Or(fingerprint(f), fmt.Sprintf("listed %d %d %s", f.Size, f.Modified.UnixNano(), f.Path)), f.Folder)
	}
	listed := o.key(listing...)
	if err := o.turn(ctx, listed); err != nil {
		return none, err
	}
	// ETags mean the same everywhere, so a machine with a new index need not download the objects.
	if !slices.ContainsFunc(in.files, func(f files.File) bool { return f.ETag == "" }) {
		if found, err := in.draft.Lookup(ctx, listed); err != nil {
			return none, err
		} else if found != nil {
			return c.finish(ctx, in, o, found)
		}
		in.alias = listed
	}
	if err := c.hash(ctx, in, meter.Start(o.Progress, protocol.Hashing, in.size()).AddBytes); err != nil {
		return none, err
	}
	return c.warm(ctx, in, o)
}

// hash settles the digests of the files.
func (c *Converter) hash(ctx context.Context, in *input, progress func(bytes int64)) error {
	in.digests, in.surveys = make([]string, len(in.files)), make([]*source.Survey, len(in.files))
	var here []files.File
	var inBuckets []int
	among := make(map[int]int) // a file's index among those here
	for i, f := range in.files {
		if files.IsObject(f.Path) {
			inBuckets = append(inBuckets, i)
		} else {
			among[i], here = len(here), append(here, f)
		}
	}
	hashes, err := c.cache.Hash(ctx, here, time.Now(), progress)
	if err != nil {
		return err
	}
	hashes.Remember()
	for i, n := range among {
		in.digests[i] = hashes.Digest(n)
	}
	in.confirm = func(ctx context.Context, i int) error {
		if n, ok := among[i]; ok {
			return hashes.Confirm(ctx, n)
		}
		return nil // each download is checked
	}
	if inBuckets == nil {
		return nil
	}
	in.objects = c.newObjects(in)
	return c.hashObjects(ctx, in, inBuckets, progress)
}

// warm finds or makes the dataset of hashed files, and names it.
func (c *Converter) warm(ctx context.Context, in *input, o Options) (none protocol.Description, err error) {
	if o.Query != "" && in.rules.Stated == nil {
		return none, files.Blame(in.files[0].Path, errors.New("it is no database on the machine that converts it, so --query does not apply"))
	}
	key := in.key(o)
	found, err := in.draft.Lookup(ctx, key)
	if found == nil && err == nil {
		if err = o.turn(ctx, key); err == nil {
			found, err = in.draft.Lookup(ctx, key)
		}
	}
	if err != nil {
		return none, err
	}
	return c.finish(ctx, in, o, found)
}

// finish makes the dataset unless it was found, and names it.
func (c *Converter) finish(ctx context.Context, in *input, o Options, found *cache.Dataset) (none protocol.Description, err error) {
	made := outcome{Dataset: found}
	claim, err := c.newClaim(ctx, o, in, found)
	if err == nil && found == nil {
		// The files that are done are kept for the next try, unless they are what fills the disk.
		if made, err = c.build(ctx, in, o); err != nil && (len(in.files) == 1 || fault.IsFull(err)) {
			in.draft.Forget()
		}
	}
	if err == nil && in.alias != "" {
		_, _ = in.draft.Record(ctx, in.alias, made.Dataset) // it only saves time
	}
	if err == nil {
		err = claim.settle(ctx, made.Dataset, o.Warn)
	}
	if err != nil {
		return none, err
	}
	description := c.cache.Describe(ctx, made.Dataset, claim.name.Name)
	description.Cached, description.Reused = found != nil, made.reused
	return description, nil
}

func (c *Converter) build(ctx context.Context, in *input, o Options) (none outcome, _ error) {
	if in.confirm == nil {
		return none, errWithdrawn
	}
	if err := c.survey(ctx, in, meter.Start(o.Progress, protocol.Scanning, in.size()).AddBytes); err != nil {
		return none, err
	}
	planner := source.Planner{Files: in.files, Digests: in.digests, Surveys: in.surveys, Rules: in.rules, Warn: o.warn}
	units, err := planner.Plan()
	if err != nil {
		return none, err
	}
	p, err := newPlan(units, in.rules, o)
	if err != nil {
		return none, err
	}
	if err := c.findSaved(ctx, p, in, o); err != nil {
		return none, err
	}
	made, err := c.convert(ctx, in.draft, p, func() error { return in.confirmAll(ctx) })
	if err != nil {
		return none, err
	}
	origin := o.origin()
	origin.Host, origin.Sources, origin.Uploaded = in.host, in.sources, in.uploaded
	if in.rules.Stated == nil {
		origin.Files, origin.Bytes = len(in.files), in.size()
	}
	if err := c.cache.SetOrigin(ctx, made.ID, origin); err != nil {
		return none, err
	}
	made.Dataset, err = in.draft.Record(ctx, in.key(o), made.Dataset)
	return made, err
}
