package convert

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// claim is the name that a conversion of files will take. A name that the user gave always
// moves. A default one moves only for the sources that hold it.
type claim struct {
	cache    *cache.Cache
	name     cache.Name
	explicit bool
	optional bool
}

// newClaim fails early if the name is another's. found is the dataset, if it is already cached.
func (c *Converter) newClaim(o Options, in *input, found *cache.Dataset) (*claim, error) {
	cl := &claim{c.cache, cache.Name{Name: o.Name, Sources: in.holders()}, o.Name != "", o.OptionalName}
	if cl.explicit {
		return cl, nil
	}
	cl.name.Name = in.defaultName()
	if err := cache.CheckName(cl.name.Name); err != nil {
		return cl, cl.waive(fmt.Errorf("give a name with --name: %w", err))
	}
	if found != nil {
		cl.name.ID = found.ID
	}
	if _, err := cl.holder(); !cl.optional {
		return cl, err
	}
	return cl, nil
}

// waive gives up an optional name that cannot be had.
func (cl *claim) waive(err error) error {
	if cl.optional && (errors.Is(err, fault.Taken) || errors.Is(err, fault.Invalid)) {
		cl.name.Name = ""
		return nil
	}
	return err
}

// holder returns the pointer that now has the name, or nil. It fails if that is a rival's.
func (cl *claim) holder() (*cache.Name, error) {
	held, err := cl.cache.ReadName(cl.name.Name)
	if err != nil || held == nil || held.ID == cl.name.ID || cl.owns(held) {
		return held, err
	}
	rival := "an upload"
	if len(held.Sources) > 0 {
		rival = fmt.Sprintf("the source %q", held.Sources[0])
	}
	return nil, fault.Taken.Errorf("the name %q belongs to %s; pass --name with another name, or with this one to move it", held.Name, rival)
}

// owns compares only first sources, which gave the name: a shell's glob may add others.
func (cl *claim) owns(held *cache.Name) bool {
	return len(held.Sources) > 0 && held.Sources[0] == cl.name.Sources[0]
}

func (cl *claim) settle(d *cache.Dataset) error {
	cl.name.ID = d.ID
	if cl.explicit {
		return cl.cache.SetName(cl.name)
	}
	if err := cl.cache.Keep(d.ID); err != nil || cl.name.Name == "" {
		return err
	}
	return cl.waive(cl.takeDefault())
}

func (cl *claim) takeDefault() error {
	held, err := cl.holder()
	switch {
	case err != nil:
		return err
	case held == nil:
		if err := cl.cache.CreateName(cl.name); !errors.Is(err, fs.ErrExist) {
			return err
		}
		_, err := cl.holder()
		return err
	case held.ID != cl.name.ID:
		return cl.cache.SetName(cl.name)
	}
	return nil
}

// holders returns the sources as a name records them. The same path on another machine is another source.
func (in *input) holders() []string {
	if here, _ := os.Hostname(); in.host == here {
		return in.sources
	}
	holders := make([]string, len(in.sources))
	for i, source := range in.sources {
		holders[i] = in.host + ":" + source
	}
	return holders
}

// defaultName returns the base name without extensions. A glob is named for what precedes its
// first wildcard: "train" for both train/*.csv and train-*.csv.
func (in *input) defaultName() string {
	pattern := in.sources[0]
	if !within(pattern, in.files[0].Path) { // brackets in a file's name are no glob
		if wildcard := strings.IndexAny(pattern, "*?[{"); wildcard >= 0 {
			pattern = strings.TrimRight(pattern[:wildcard], "/-_.= ")
		}
	}
	name, _, _ := strings.Cut(strings.TrimLeft(filepath.Base(pattern), "."), ".")
	return name
}
