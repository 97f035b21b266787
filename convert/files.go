package convert

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/units"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/archive"
	"github.com/flightsrv/flightsrv/internal/source/dburl"
	"github.com/flightsrv/flightsrv/internal/source/hashcache"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/internal/ui/progress"
	"github.com/flightsrv/flightsrv/protocol"
)

// Files converts files, folders, globs and remote URLs, or a query on a database, into one dataset,
// unless the cache already holds it.
func (c *Converter) Files(ctx context.Context, sources []string, o Options) (none protocol.Description, _ error) {
	in := &input{request: c.names.next()}
	o, err := c.prepare(ctx, o)
	if err != nil {
		return none, err
	}
	in.rules, in.draft = o.rules, c.cache.NewDraft(ctx)
	defer in.draft.Discard()
	in.host, _ = os.Hostname() // it labels the sources, and tells local databases apart
	if in.sources, err = o.Roots.absolute(sources, c.cache.Schemes()); err != nil {
		return none, err
	}
	if i := slices.IndexFunc(in.sources, dburl.IsDatabase); i >= 0 && len(in.sources) > 1 {
		return none, source.Errorf(dburl.Redact(in.sources[i]), "a database must be the only source; convert the others apart")
	}
	path, isSQLiteURL := strings.CutPrefix(in.sources[0], dburl.SQLite)
	if in.sources[0] = path; dburl.IsDatabase(path) {
		location, err := o.database(path)
		if err != nil {
			return none, err
		}
		return c.query(ctx, in, dburl.Redact(path), location, o)
	}
	in.archives = &archive.Set{Scratch: in.draft.Stage, Index: c.cache.Index(), Fingerprint: hashcache.Fingerprint}
	defer in.archives.Close()
	found, o, err := c.find(ctx, in, o)
	in.archives.Save()
	if isSQLiteURL && errors.Is(err, fault.NotFound) {
		return none, fmt.Errorf("%w; %s", err, dburl.SQLiteForms)
	} else if err != nil {
		return none, err
	}
	if first := found.Files[0]; (len(found.Files) == 1 || first.Folders() != nil) && first.Format.Kind == source.Database && first.Local() != "" {
		return c.query(ctx, in, first.Path, first.Path, o)
	}
	in.setFiles(found)
	if len(o.Files) > 0 && found.Files[0].Format.Kind != source.Annotations {
		if err := c.dropUnnamed(ctx, in, o); err != nil {
			return none, err
		}
	}
	return c.convertListed(ctx, in, o)
}

// convertListed is convertHashed, for files that are not hashed yet.
func (c *Converter) convertListed(ctx context.Context, in *input, o Options) (none protocol.Description, err error) {
	// The real key needs the hashes. A key of the listing lets concurrent requests share the hashing too.
	listed := in.listingKey(o, c.readers)
	if err := o.claim(ctx, listed); err != nil {
		return none, err
	}
	// Remote versions mean the same everywhere, so a machine with a new index need not download the files.
	if !slices.ContainsFunc(in.Files, func(f source.File) bool { return f.Version() == "" }) {
		if found, err := in.draft.Lookup(ctx, listed); err != nil {
			return none, err
		} else if found != nil {
			return c.buildAndName(ctx, in, o, found)
		}
		in.alias = listed
	}
	meter := progress.Start(o.Progress, protocol.Hashing, in.size())
	if file, ok := c.unseenFile(in, o); ok {
		return c.convertUnseen(ctx, in, o, file)
	}
	in.hashed = nil // so that there are not two lists at once
	if in.hashed, err = hashcache.Hash(ctx, c.cache.Index(), in.Files, c.now(), meter.AddBytes); err != nil {
		return none, err
	}
	if err := c.hashRemote(ctx, in, meter.AddBytes); err != nil {
		return none, err
	}
	return c.convertHashed(ctx, in, o)
}

// isCache reports whether dir is the cache's own directory.
func (c *Converter) isCache(dir string) bool {
	ours, ourErr := os.Stat(c.cache.Location())
	theirs, theirErr := os.Stat(dir)
	return ourErr == nil && theirErr == nil && os.SameFile(ours, theirs)
}

// convertHashed finds or makes the dataset of hashed files, and names it.
func (c *Converter) convertHashed(ctx context.Context, in *input, o Options) (none protocol.Description, err error) {
	if o.Query != "" && !in.queried {
		return none, source.Errorf(in.Files[0].Path, "it is no database on the machine that converts it, so %s does not apply", fault.Option("query"))
	}
	found, err := in.lookUp(ctx, o)
	if err != nil {
		return none, err
	}
	return c.buildAndName(ctx, in, o, found)
}

// lookUp returns the dataset of hashed files. If there is none, it claims the work and returns nil.
func (in *input) lookUp(ctx context.Context, o Options) (*cache.Dataset, error) {
	key := in.key(o)
	found, err := in.draft.Lookup(ctx, key)
	if found == nil && err == nil {
		if err = o.claim(ctx, key); err == nil {
			found, err = in.draft.Lookup(ctx, key)
		}
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

// buildAndName makes the dataset unless it was found, and names it.
func (c *Converter) buildAndName(ctx context.Context, in *input, o Options, found *cache.Dataset) (none protocol.Description, _ error) {
	naming, err := c.prepareNaming(ctx, in, o, found)
	if err != nil {
		return none, err
	}
	made := outcome{Dataset: found}
	if found == nil {
		if made, err = c.build(ctx, in, o); err != nil {
			// The files that are done are kept for the next try, unless they are what fills the disk.
			if len(in.Files) == 1 || fault.IsDiskFull(err) {
				in.draft.DropParts()
			}
			return none, err
		}
	}
	if in.alias != "" {
		_, _ = in.draft.SaveKey(ctx, in.alias, made.Dataset) // an alias only saves time
	}
	made.cached = found != nil
	return c.applyNaming(ctx, in.request, made, naming, o)
}

func (c *Converter) builder(in *input, o Options) *units.Builder {
	return &units.Builder{Listing: in.Listing, Patterns: in.patterns, Hashes: in.hashed, Surveys: in.surveys, Readers: c.readers,
		Rules: in.rules, Like: o.reference, Warn: o.warn, Fetch: in.fetch, Resources: format.Resources{Memory: segmentMemory, Scratch: in.draft.Stage}}
}

func (c *Converter) build(ctx context.Context, in *input, o Options) (none outcome, _ error) {
	if in.notReceived {
		return none, errLost
	}
	if err := c.survey(ctx, in, progress.Start(o.Progress, protocol.Scanning, in.size()).AddBytes); err != nil {
		return none, err
	}
	conv, err := c.plan(ctx, in, o)
	if err != nil {
		return none, err
	}
	if err := conv.findSaved(ctx, in, o); err != nil {
		return none, err
	}
	all, err := c.write(ctx, in.draft, conv)
	if err != nil {
		return none, err
	}
	return conv.publishFiles(ctx, in, o, all)
}

// plan returns the conversion of surveyed files.
func (c *Converter) plan(ctx context.Context, in *input, o Options) (*conversion, error) {
	built, err := c.builder(in, o).Build(ctx)
	if err != nil {
		return nil, err
	}
	for i := range built {
		nameClasses(&built[i], o.stated.Classes, len(in.Classes) > 0)
	}
	conv, err := newConversion(built, in.rules, o)
	if err != nil {
		return nil, err
	}
	conv.shareParts(in)
	for i := range conv.units {
		conv.units[i].input = in
	}
	return conv, nil
}

// publishFiles publishes the parts under the files' key, unless a file has changed.
func (c *conversion) publishFiles(ctx context.Context, in *input, o Options, all result) (none outcome, _ error) {
	if err := c.checkFiles(ctx, in); err != nil {
		return none, err
	}
	made, err := c.publish(ctx, in.draft, all, in.origin(o))
	if err != nil {
		return none, err
	}
	made.Dataset, err = in.draft.SaveKey(ctx, in.key(o), made.Dataset)
	return made, err
}

// checkFiles fails if a file has changed. It does not hash those of new units again, since saving a unit has confirmed them.
func (c *conversion) checkFiles(ctx context.Context, in *input) error {
	confirmed := make([]bool, len(in.Files))
	for _, u := range c.units {
		if u.saved == nil && u.Segments > 0 {
			for _, i := range u.Files {
				confirmed[i] = true
			}
		}
	}
	return parallel.Each(ctx, len(in.Files), func(ctx context.Context, i int) error {
		if confirmed[i] {
			return in.hashed[i].ConfirmMetadata(in.Files[i].Path)
		}
		return in.checkUnchanged(ctx, i)
	})
}
