package convert

import (
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// cellStats holds what decoders have seen in the cells of each field, by Path.Key.
type cellStats map[string][]fileStats

type fileStats struct {
	cells.Seen
	path string
}

// add sums the counts of images. For vectors, it keeps at most two entries that differ, which is enough for an error.
func (s *cellStats) add(key string, seen fileStats) {
	if seen.Seen == (cells.Seen{}) {
		return
	}
	if *s == nil {
		*s = make(cellStats)
	}
	if all := (*s)[key]; len(all) > 0 && seen.Images != (picture.Tally{}) {
		all[0].Images.Add(seen.Images)
	} else if len(all) < 2 && !slices.ContainsFunc(all, func(other fileStats) bool { return other.Seen == seen.Seen }) {
		(*s)[key] = append(all, seen)
	}
}

// setPath restores the paths of a saved unit's entries, which are not saved.
func (s cellStats) setPath(path string) {
	for _, all := range s {
		for i := range all {
			all[i].path = path
		}
	}
}

// setVectorSizes gives the sparse fields their sizes, and warns of long vectors that were made dense.
func (s cellStats) setVectorSizes(fields []schema.Field, warn func(fault.Text)) error {
	const long = 1 << 14
	for path, f := range schema.All(fields) {
		for _, seen := range s[path.Key()] {
			if first := s[path.Key()][0]; seen.Size != first.Size {
				return fault.Invalid.Errorf("column %q has vectors of size %d in %q, and of %d in %q; sparse vectors need one size", path, first.Size, first.path, seen.Size, seen.path)
			}
			if f.SparseSize = seen.Size; seen.Filled >= long {
				warn(fault.Textf("the sparse vectors of %q are stored with all their %d values; to leave out the zeros, pass %s", path, seen.Filled, fault.Option("sparse")))
				break
			}
		}
	}
	return nil
}

// checkIDs fails if a column that was decoded with no mode looks like masks, and lost their ids.
// It looks at all the rows together, so the answer does not depend on how they were cut into files or segments.
func (s cellStats) checkIDs(fields []schema.Field) error {
	for path := range schema.All(fields) {
		for _, seen := range s[path.Key()] {
			if seen.Images.LostIDs() {
				name := path.String()
				return fault.Invalid.Errorf("column %q looks like masks, whose ids would become colours or be blended: %d of its images have a palette or few levels of gray; "+
					"pass %s to keep the ids, or %s if they are pictures", name, seen.Images.Masks,
					fault.Option("decode", map[string]string{name: indexMode}), fault.Option("decode", map[string]string{name: rgbMode}))
			}
		}
	}
	return nil
}
