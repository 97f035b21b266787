package convert

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/convert/internal/units"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/card"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/internal/storage/hub"
	"github.com/flightsrv/flightsrv/internal/storage/web"
	"github.com/flightsrv/flightsrv/schema"
)

const maxCardSize = 8 << 20

// pin ties the i-th source to a commit, and returns its patterns. whole is nil if the source has a path.
func (in *input) pin(ctx context.Context, i int, repos *hub.Repos, o Options) (patterns []string, whole *hub.Snapshot, _ error) {
	at, err := hub.Parse(in.sources[i])
	switch version := string(o.Version); {
	case err != nil:
		return nil, nil, err
	case version != "" && at.Revision != "" && version != at.Revision:
		return nil, nil, fault.Errorf("%s names another revision than it does; give only one", fault.Option("version"))
	case at.Path == "" && len(in.sources) > 1:
		return nil, nil, fault.Errorf("a whole dataset on the Hub must be the only source; convert the others apart, or give paths inside it")
	}
	s, err := repos.Pin(ctx, at.Repo, cmp.Or(at.Revision, string(o.Version)))
	if err != nil {
		return nil, nil, err
	}
	in.sources[i] = hub.Location{Repo: s.Repo, Revision: s.Revision, Path: at.Path}.String()
	in.owners[i] = hub.Location{Repo: at.Repo, Path: at.Path}.String()
	switch {
	case at.Path == "":
		return []string{s.URL}, s, nil
	case strings.Contains(at.Path, ".."): // a glob has no ranges, as in shard-{000..009}.tar
		patterns, err = web.Expand(s.URL + "/" + at.Path)
		return patterns, nil, err
	}
	return []string{s.URL + "/" + at.Path}, nil, nil
}

// findOnHub is find for a whole dataset, whose card chooses the files and says how to read them.
func (c *Converter) findOnHub(ctx context.Context, in *input, s *hub.Snapshot, o Options) (none source.Listing, _ Options, _ error) {
	contents, err := in.readCard(ctx, s, o.Config)
	if err == nil {
		o.Reading, err = contents.Reading(o.Reading)
	}
	if err == nil {
		o, err = c.prepare(ctx, o)
	}
	if err == nil {
		err = o.setColumns(contents.Columns)
	}
	if err != nil {
		return none, o, source.Error(s.URL, err)
	}
	in.rules = o.rules
	found, err := discover.FindOnHub(ctx, s.URL, contents, c.discovery(in, o))
	return found, o, err
}

func (in *input) readCard(ctx context.Context, s *hub.Snapshot, config string) (*card.Contents, error) {
	texts := make(map[string][]byte)
	for _, name := range []string{card.Readme, card.Standalone} {
		found, err := s.Files(ctx, name)
		if len(found) > 0 && found[0].Name == name {
			f := source.File{Path: s.URL + "/" + name, Size: found[0].Size}
			f.SetVersion(found[0].Version)
			texts[name], err = in.loadCard(ctx, f)
		}
		if err != nil {
			return nil, err
		}
	}
	parsed, err := card.Parse(texts[card.Readme], texts[card.Standalone])
	if err != nil {
		return nil, err
	}
	return parsed.Contents(card.Repository{Name: s.Repo, List: func(prefix string) (paths []string, _ error) {
		found, err := s.Files(ctx, prefix)
		for _, e := range found {
			paths = append(paths, e.Name)
		}
		return paths, err
	}}, config)
}

// loadCard downloads a file of a card, unless the memo has it.
func (in *input) loadCard(ctx context.Context, f source.File) ([]byte, error) {
	key := "card " + remoteFingerprint(f)
	if known := in.draft.Memo().Get([]string{key})[key]; known != nil {
		return known, nil
	} else if f.Size > maxCardSize {
		return nil, fault.Errorf("its card is too large to read; give the path or a glob of its files after the dataset's name")
	}
	body, err := f.Open(ctx, in.schemes)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err == nil && f.Version() != "" {
		in.draft.Memo().Put(map[string][]byte{key: data})
	}
	return data, err
}

// setColumns takes what a card says of the columns to which the user has given no type.
func (o *Options) setColumns(stated card.Columns) (err error) {
	user, err := reading.New(o.Reading)
	if err != nil {
		return err
	}
	maps.DeleteFunc(stated.Classes, func(path string, _ []string) bool { return user.Declares(path) && !user.TypeOf(path).IsInteger() })
	maps.DeleteFunc(stated.Types, func(name, _ string) bool { return o.rules.Declares(name) })
	r := o.rules.Reading
	r.Types = maps.Collect(maps.All(r.Types))
	maps.Copy(r.Types, stated.Types)
	for path := range stated.Classes { // the cells may be the names of classes, which "like" has as numbers
		if _, isGiven := o.Types[path]; !isGiven {
			delete(r.Types, path)
		}
	}
	o.stated = stated
	o.rules, err = reading.New(r)
	return err
}

// nameClasses gives a unit's labels the classes that a card states. If the labels come from folders, they are numbered anew.
func nameClasses(u *format.Unit, classes map[string][]string, fromFolders bool) {
	for _, name := range slices.Sorted(maps.Keys(classes)) {
		u.Fields = schema.Clone(u.Fields) // units may share their fields
		path, f := schema.Find(u.Fields, name)
		if f == nil {
			continue
		}
		isText := strings.HasSuffix(string(f.DType), string(schema.String))
		if len(path) == 1 && len(f.Shape) == 0 && (isText || (fromFolders && f.Classes != nil)) {
			units.NumberByCard(u, f, classes[name])
		}
		if f.DType.IsInteger() {
			f.Classes = classes[name]
		}
	}
}
