package convert

import (
	"fmt"
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// sightings holds what decoders have learned of each field, by Path.Key.
type sightings map[string][]sighting

type sighting struct {
	cells.Seen
	path string
}

// note keeps two sightings that differ, which is enough to complain of.
func (s *sightings) note(key string, seen sighting) {
	if seen.Seen == (cells.Seen{}) {
		return
	}
	if *s == nil {
		*s = make(sightings)
	}
	if !slices.ContainsFunc((*s)[key], func(other sighting) bool { return other.Seen == seen.Seen }) && len((*s)[key]) < 2 {
		(*s)[key] = append((*s)[key], seen)
	}
}

// attribute gives the sightings of a saved unit its path, which is not saved.
func (s sightings) attribute(path string) {
	for _, all := range s {
		for i := range all {
			all[i].path = path
		}
	}
}

// settleVectors gives the sparse fields their sizes, and warns of long vectors that were made dense.
func (s sightings) settleVectors(fields []schema.Field, warn func(string)) error {
	const long = 1 << 14
	for path, f := range schema.All(fields) {
		for _, seen := range s[path.Key()] {
			if first := s[path.Key()][0]; seen.Size != first.Size {
				return fault.Invalid.Errorf("column %q has vectors of size %d in %q, and of %d in %q; sparse vectors need one size", path, first.Size, first.path, seen.Size, seen.path)
			}
			if f.SparseSize = seen.Size; seen.Filled >= long {
				warn(fmt.Sprintf("the sparse vectors of %q are stored with all their %d values; to leave out the zeros, pass --sparse", path, seen.Filled))
				break
			}
		}
	}
	return nil
}
