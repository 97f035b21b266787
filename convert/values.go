package convert

import (
	"slices"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/schema"
)

// checkBlock refuses values that would make the parts invalid Parquet, and media that lack their bytes.
func checkBlock(fields []schema.Field, columns []*vector.Vector, workers int) error {
	checkText := !isUTF8(fields, columns, workers)
	_, err := vector.Rewrite(fields, columns, func(_ schema.Path, f *schema.Field, v *vector.Vector) (*vector.Vector, error) {
		return v, checkValues(f, v, checkText)
	})
	return err
}

func checkValues(f *schema.Field, v *vector.Vector, checkText bool) error {
	rank := len(f.Shape)
	elements := v.Elements(rank)
	switch {
	case f.DType.IsText() && checkText:
		for i := range elements.Present() {
			if text := elements.Values[elements.Lengths.Start(i):elements.Lengths.Start(i+1)]; !utf8.Valid(text) {
				return v.Errorf(rank, elements.Slot(i), "%.40q is not UTF-8; correct it, or give the column the type binary with %s", text, fault.Option("types"))
			}
		}
	case f.DType == schema.Struct && len(f.Fields) == 2:
		if slot, path := firstWithoutBytes(f.Fields, elements); slot >= 0 {
			return v.Errorf(rank, elements.Slot(slot), "%v", cells.PathOnlyError(path))
		}
	case f.DType == schema.Map:
		if entries := elements.Children[0]; entries.Children[0].Nulls > 0 {
			return v.Errorf(rank+1, slices.Index(entries.Children[0].Valid, false), "a map has a null key; drop that entry")
		}
	}
	return nil
}

// isUTF8 checks all the text of a block, in long runs of strings. A run is valid if its bytes are, and no string
// starts inside a character.
func isUTF8(fields []schema.Field, columns []*vector.Vector, workers int) bool {
	type run struct {
		*vector.Vector
		lo, hi int
	}
	var runs []run
	_, _ = vector.Rewrite(fields, columns, func(_ schema.Path, f *schema.Field, v *vector.Vector) (*vector.Vector, error) {
		if text := v.Elements(len(f.Shape)); f.DType.IsText() {
			step := 1 + text.Present()/(1+len(text.Values)/sharedBytes)
			for lo := 0; lo < text.Present(); lo += step {
				runs = append(runs, run{text, lo, min(lo+step, text.Present())})
			}
		}
		return v, nil
	})
	return parallel.Ordered(workers, len(runs), func(n int) error {
		r := runs[n]
		end := r.Lengths.Start(r.hi)
		isValid := utf8.Valid(r.Values[r.Lengths.Start(r.lo):end])
		for i := r.lo; i < r.hi && isValid; i++ {
			start := r.Lengths.Start(i)
			isValid = start == end || utf8.RuneStart(r.Values[start])
		}
		if !isValid {
			return fault.Invalid
		}
		return nil
	}) == nil
}

// firstWithoutBytes finds a struct of Hugging Face's that has a path and null bytes. It returns -1 if there is none.
func firstWithoutBytes(members []schema.Field, structs *vector.Vector) (slot int, path string) {
	names := schema.Names(members)
	b, p := slices.Index(names, "bytes"), slices.Index(names, "path")
	if b < 0 || p < 0 || len(members[p].Shape) > 0 || !members[p].DType.IsText() || (!members[b].DType.IsBytes() && members[b].DType != schema.Null) {
		return -1, ""
	}
	data, paths := structs.Children[b], structs.Children[p]
	present := 0 // the paths before this slot that are not null
	for slot, hasBytes := range data.Valid {
		if paths.Nulls > 0 && !paths.Valid[slot] {
			continue
		} else if !hasBytes {
			return slot, string(paths.Values[paths.Lengths.Start(present):paths.Lengths.Start(present+1)])
		}
		present++
	}
	return -1, ""
}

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
