package convert

import (
	"context"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/hub"
	"github.com/flightsrv/flightsrv/internal/storage/web"
)

// find lists the files of the sources, and returns the options with which to read them.
//
// Sources on the web and on the Hub are looked up first, each in a storage that belongs to this conversion. That takes
// the secrets out of URLs and pins revisions, and sets the input's sources, owners and patterns.
func (c *Converter) find(ctx context.Context, in *input, o Options) (none source.Listing, _ Options, _ error) {
	files, repos := web.New(o.Roots.allowURL), &hub.Repos{}
	if o.Roots != nil {
		repos.Limits = &hub.Limits{AllowRepo: o.Roots.allow, AllowURL: o.Roots.allowURL}
	}
	in.schemes = slices.Concat(files.Schemes(), storage.Registry{repos.Scheme()}, c.cache.Schemes())
	in.owners, in.archives.Schemes = slices.Clone(in.sources), in.schemes
	names, err := files.Add(ctx, slices.DeleteFunc(slices.Clone(in.sources), func(s string) bool { return !storage.IsWeb(s) }))
	if err != nil {
		return none, o, err
	}
	var dataset *hub.Snapshot // if a source is a whole one
	for i, given := range in.sources {
		patterns := []string{given}
		if storage.IsWeb(given) {
			in.sources[i], in.owners[i] = storage.Redact(given), web.Identity(given)
			patterns, names = names[0], names[1:]
		} else if storage.IsHub(given) {
			if patterns, dataset, err = in.pin(ctx, i, repos, o); err != nil {
				return none, o, source.Error(storage.Redact(given), err)
			}
		}
		in.patterns = append(in.patterns, patterns...)
	}
	if c.cache.IsRemote() || slices.ContainsFunc(in.sources, storage.IsRemote) {
		in.draft.Memo().Share(memoScopes(in.owners))
	}
	in.archives.Index, in.archives.Limit = in.versionMemo(), c.limited
	if other := slices.IndexFunc(in.sources, func(s string) bool { return !storage.IsHub(s) }); other < 0 {
		o.Version = "" // the files have the versions now, so a file is reused from one revision to another
	} else if err := discover.CheckUnversioned(in.sources[other], o.Reading); err != nil && slices.ContainsFunc(in.sources, storage.IsHub) {
		return none, o, err
	}
	if dataset != nil {
		return c.findOnHub(ctx, in, dataset, o)
	} else if o.Config != "" && storage.IsHub(in.sources[0]) {
		return none, o, source.Errorf(in.sources[0], "a path chooses the files itself; leave out either the path or %s", fault.Option("config"))
	}
	found, err := discover.Find(ctx, in.patterns, c.discovery(in, o))
	return found, o, err
}

func (c *Converter) discovery(in *input, o Options) discover.Options {
	return discover.Options{Formats: c.readers.Formats, Reading: o.Reading, Schemes: in.schemes, Archives: in.archives,
		Base: o.Roots.base(), Skip: c.isCache, Warn: o.Warn,
		Allow: func(path string) error {
			if storage.IsWeb(path) || storage.IsHub(path) { // their storages check each request
				return nil
			}
			return o.Roots.allow(path)
		}}
}
