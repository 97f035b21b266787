package convert

import (
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/schema"
)

// sightings holds what decoders have learned of each field, by Path.Key.
type sightings map[string][]sighting

type sighting struct {
	cells.Seen
	path string
}

// note adds up the tallies of images. Of vectors it keeps two sightings that differ, which is enough to complain of.
func (s *sightings) note(key string, seen sighting) {
	if seen.Seen == (cells.Seen{}) {
		return
	}
	if *s == nil {
		*s = make(sightings)
	}
	if all := (*s)[key]; len(all) > 0 && seen.Images != (picture.Tally{}) {
		all[0].Images.Add(seen.Images)
	} else if !slices.ContainsFunc((*s)[key], func(other sighting) bool { return other.Seen == seen.Seen }) && len((*s)[key]) < 2 {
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
func (s sightings) settleVectors(fields []schema.Field, warn func(fault.Text)) error {
	const long = 1 << 14
	for path, f := range schema.All(fields) {
		for _, seen := range s[path.Key()] {
			if first := s[path.Key()][0]; seen.Size != first.Size {
				return fault.Invalid.Errorf("column %q has vectors of size %d in %q, and of %d in %q; sparse vectors need one size", path, first.Size, first.path, seen.Size, seen.path)
			}
			if f.SparseSize = seen.Size; seen.Filled >= long {
				warn(fault.Textf("the sparse vectors of %q are stored with all their %d values; to leave out the zeros, pass --sparse", path, seen.Filled))
				break
			}
		}
	}
	return nil
}

// checkIDs fails if a column that was decoded with no mode looks like masks, and lost their ids.
// It judges all the rows together, so the answer does not depend on how they were cut into files or segments.
func (s sightings) checkIDs(fields []schema.Field) error {
	for path := range schema.All(fields) {
		for _, seen := range s[path.Key()] {
			if seen.Images.LostIDs() {
				name := path.String()
				return fault.Invalid.Errorf("column %q looks like masks, whose ids would become colours or be blended: %d of its images have a palette or few levels of gray; "+
					"pass --decode %s=%s to keep the ids, or --decode %[3]s=%[5]s if they are pictures", name, seen.Images.Masks, display.Name(name), indexMode, rgbMode)
			}
		}
	}
	return nil
}
