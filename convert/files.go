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
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/internal/source/hashcache"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/internal/ui/progress"
	"github.com/flightsrv/flightsrv/protocol"
)

// Files converts files, folders, globs and s3:// URLs, or a query on a database, into one dataset,
// unless the cache already holds it.
func (c *Converter) Files(ctx context.Context, sources []string, o Options) (protocol.Description, error) {
	var none protocol.Description
	o, err := c.withReference(ctx, o)
	if err != nil {
		return none, err
	}
	rules, err := o.rules()
	if err != nil {
		return none, err
	}
	in := &input{request: c.naming.number(), draft: c.cache.NewDraft(ctx), rules: rules}
	defer in.draft.Discard()
	in.host, _ = os.Hostname() // it labels the sources, and tells local databases apart
	if in.sources, err = o.Roots.absolute(sources); err != nil {
		return none, err
	}
	if i := slices.IndexFunc(in.sources, discover.TakesQuery); i >= 0 {
		if len(in.sources) > 1 {
			return none, discover.Blame(discover.Redact(in.sources[i]), errors.New("a database must be the only source; convert the others apart"))
		}
		location, err := o.database(in.sources[0])
		if err != nil {
			return none, err
		}
		return c.query(ctx, in, discover.Redact(in.sources[0]), location, o)
	}
	finder := discover.Finder{Allow: o.Roots.allow, Skip: c.isCache, Warn: o.Warn, Reading: o.Reading, Buckets: lister{ctx, c.buckets}}
	found, err := finder.Find(in.sources)
	if err != nil {
		return none, err
	}
	if first := found.Files[0]; len(found.Files) == 1 && first.Format == discover.SQLite {
		return c.query(ctx, in, first.Path, first.Path, o)
	}
	in.setFiles(found.Files)
	in.classes = found.Classes
	return c.warmListed(ctx, in, o)
}

// warmListed is warm, for files that are not hashed yet.
func (c *Converter) warmListed(ctx context.Context, in *input, o Options) (none protocol.Description, _ error) {
	// The key is not known until the files are hashed, and that is worth sharing too.
	listing := []string{source.Readers(), fmt.Sprintf("%q", in.classes)}
	for _, f := range in.files {
		listing = append(listing, cmp.Or(objectFingerprint(f), fmt.Sprintf("listed %d %d %s", f.Size, f.Modified.UnixNano(), f.Path)), fmt.Sprintf("%q %q", f.Folder, f.Placement))
	}
	listed := o.key(listing...)
	if err := o.turn(ctx, listed); err != nil {
		return none, err
	}
	// ETags mean the same everywhere, so a machine with a new index need not download the objects.
	if !slices.ContainsFunc(in.files, func(f discover.File) bool { return f.ETag == "" }) {
		if found, err := in.draft.Lookup(ctx, listed); err != nil {
			return none, err
		} else if found != nil {
			return c.finish(ctx, in, o, found)
		}
		in.alias = listed
	}
	if err := c.hash(ctx, in, progress.Start(o.Progress, protocol.Hashing, in.size()).AddBytes); err != nil {
		return none, err
	}
	return c.warm(ctx, in, o)
}

// isCache reports whether dir is the cache's own directory.
func (c *Converter) isCache(dir string) bool {
	ours, ourErr := os.Stat(c.cache.Location())
	theirs, theirErr := os.Stat(dir)
	return ourErr == nil && theirErr == nil && os.SameFile(ours, theirs)
}

// hash settles the digests of the files.
func (c *Converter) hash(ctx context.Context, in *input, progress func(bytes int64)) (err error) {
	if in.hashed, err = hashcache.Hash(ctx, c.cache.Index(), in.files, time.Now(), progress); err != nil {
		return err
	}
	var inBuckets []int
	for i, f := range in.files {
		if in.digests[i] = in.hashed[i].Digest; discover.IsObject(f.Path) {
			inBuckets = append(inBuckets, i)
		}
	}
	if inBuckets == nil {
		return nil
	}
	in.objects = c.newObjects(in)
	return c.hashObjects(ctx, in, inBuckets, progress)
}

// warm finds or makes the dataset of hashed files, and names it.
func (c *Converter) warm(ctx context.Context, in *input, o Options) (none protocol.Description, err error) {
	if o.Query != "" && !in.queried {
		return none, discover.Blame(in.files[0].Path, errors.New("it is no database on the machine that converts it, so --query does not apply"))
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
func (c *Converter) finish(ctx context.Context, in *input, o Options, found *cache.Dataset) (none protocol.Description, _ error) {
	label, err := c.label(ctx, in, o, found)
	if err != nil {
		return none, err
	}
	made := outcome{Dataset: found}
	if found == nil {
		if made, err = c.build(ctx, in, o); err != nil {
			// The files that are done are kept for the next try, unless they are what fills the disk.
			if len(in.files) == 1 || fault.IsDiskFull(err) {
				in.draft.DropParts()
			}
			return none, err
		}
	}
	if in.alias != "" {
		_, _ = in.draft.SaveKey(ctx, in.alias, made.Dataset) // it only saves time
	}
	made.cached = found != nil
	return c.keep(ctx, in.request, made, label, o)
}

func (c *Converter) build(ctx context.Context, in *input, o Options) (none outcome, _ error) {
	if in.awaited {
		return none, errWithdrawn
	}
	if err := c.survey(ctx, in, progress.Start(o.Progress, protocol.Scanning, in.size()).AddBytes); err != nil {
		return none, err
	}
	planner := source.Planner{Source: discover.Source{Files: in.files, Classes: in.classes}, Sources: in.sources, Digests: in.digests, Surveys: in.surveys,
		Rules: in.rules, Warn: o.warn, Fetch: in.fetch, Room: source.Room{Memory: segmentMemory, Scratch: in.draft.Stage}}
	units, err := planner.Plan(ctx)
	if err != nil {
		return none, err
	}
	p, err := newPlan(units, in.rules, o)
	if err != nil {
		return none, err
	}
	if err := p.findSaved(ctx, in, o); err != nil {
		return none, err
	}
	all, err := c.write(ctx, in.draft, p)
	if err == nil {
		err = parallel.Each(ctx, len(in.files), in.confirm)
	}
	if err != nil {
		return none, err
	}
	made, err := p.publish(ctx, in.draft, all, in.origin(o))
	if err != nil {
		return none, err
	}
	made.Dataset, err = in.draft.SaveKey(ctx, in.key(o), made.Dataset)
	return made, err
}
