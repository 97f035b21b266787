package convert

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/source"
	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/internal/meter"
	"github.com/flightsrv/flightsrv/protocol"
)

// input is the files of one conversion, found here or delivered by a client.
type input struct {
	request  int64
	sources  []string // absolute paths and globs
	host     string
	uploaded bool
	files    []files.File
	digests  []string
	confirm  func() error // fails if a file no longer has its digest; nil if the bytes are not here
}

func (in *input) size() (bytes int64) {
	for _, f := range in.files {
		bytes += f.Size
	}
	return bytes
}

func (in *input) key(o Options) cache.Key {
	inputs := make([]string, len(in.files))
	for i, f := range in.files {
		inputs[i] = source.Reader(f.Format) + " " + in.digests[i]
	}
	return o.key(inputs...)
}

// Files converts files, folders and globs into one dataset, unless the cache already holds it.
func (c *Converter) Files(ctx context.Context, sources []string, o Options) (none protocol.Description, err error) {
	if err := o.Check(); err != nil {
		return none, err
	}
	in := &input{request: c.naming.number()}
	in.host, _ = os.Hostname() // it only labels the sources
	if in.sources, err = o.Roots.absolute(sources); err != nil {
		return none, err
	}
	if in.files, err = (files.Finder{Allow: o.Roots.allow, Skip: c.cache.IsAt, Warn: o.Warn}).Find(in.sources); err != nil {
		return none, err
	}

	// The key is not known until the files are hashed, and that is worth sharing too.
	paths, listing := make([]string, len(in.files)), make([]string, len(in.files))
	for i, f := range in.files {
		paths[i], listing[i] = f.Path, fmt.Sprintf("listed %d %d %s", f.Size, f.Modified.UnixNano(), f.Path)
	}
	if err := o.turn(ctx, o.key(listing...)); err != nil {
		return none, err
	}
	hashes, err := c.cache.Hash(ctx, paths, time.Now(), meter.Start(o.Progress, protocol.Hashing, in.size()).AddBytes)
	if err != nil {
		return none, err
	}
	for i := range in.files {
		in.digests = append(in.digests, hashes.Digest(i))
	}
	in.confirm = func() error { return hashes.Confirm(ctx) }
	description, err := c.warm(ctx, in, o)
	if err == nil {
		hashes.Remember()
	}
	return description, err
}

// warm finds or makes the dataset of hashed files, and names it.
func (c *Converter) warm(ctx context.Context, in *input, o Options) (none protocol.Description, err error) {
	key := in.key(o)
	dataset := c.cache.Lookup(key)
	if dataset == nil {
		if err := o.turn(ctx, key); err != nil {
			return none, err
		}
		dataset = c.cache.Lookup(key)
	}
	cached := dataset != nil
	claim, err := c.newClaim(o, in, dataset)
	if err == nil && !cached {
		dataset, err = c.build(ctx, in, o)
	}
	if err == nil {
		err = claim.settle(dataset, o.Warn)
	}
	if err != nil {
		return none, err
	}
	description := c.cache.Describe(dataset, claim.name.Name)
	description.Cached = cached
	return description, nil
}

func (c *Converter) build(ctx context.Context, in *input, o Options) (*cache.Dataset, error) {
	if in.confirm == nil {
		return nil, errWithdrawn
	}
	segments, err := source.Plan(ctx, in.files, meter.Start(o.Progress, protocol.Scanning, in.size()).AddBytes)
	if err != nil {
		return nil, err
	}
	p, err := newPlan(segments, o)
	if err != nil {
		return nil, err
	}
	draft := c.cache.NewDraft()
	defer draft.Discard()
	dataset, _, err := c.convert(ctx, draft, p, segments, in.confirm)
	if err != nil {
		return nil, err
	}
	origin := o.origin()
	origin.Host, origin.Sources, origin.Uploaded = in.host, in.sources, in.uploaded
	origin.Files, origin.Bytes = len(in.files), in.size()
	if err := c.cache.SetOrigin(dataset.ID, origin); err != nil {
		return nil, err
	}
	return c.cache.Record(in.key(o), dataset)
}
