package units

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/labels"
)

func columnOf(f source.File) string { return cmp.Or(f.Column(), f.Format.Column) }

// pair puts files in one row if they share a name and belong in different columns, as an image
// and its mask do. If all belong in one column, each is a row.
func (b *Builder) pair(samples []int) (set sampleRows, _ error) {
	counts, isTarget := make(map[string]int), make(map[string]int)
	for _, i := range samples {
		f := b.Files[i]
		if counts[columnOf(f)]++; columnOf(f) != f.Format.Column {
			isTarget[f.Column()] = 1
		}
	}
	set.names = slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(isTarget[a]-isTarget[b], strings.Compare(a, b)) })
	if len(set.names) == 1 {
		set.rows = make([][]int, 0, len(samples))
		for n := range samples {
			set.rows = append(set.rows, samples[n:n+1])
		}
		return set, nil
	}
	rows := make(map[string][]int)
	for _, i := range samples {
		f := b.Files[i]
		name, slot := fmt.Sprintf("%q %q %q %q", f.Split(), f.Class(), b.keysOf(f), labels.Stem(f)), slices.Index(set.names, columnOf(f))
		if rows[name] == nil {
			rows[name] = slices.Repeat([]int{noFile}, len(set.names))
			set.rows = append(set.rows, rows[name])
		}
		if other := rows[name][slot]; other != noFile {
			return set, fault.Invalid.Errorf("sources %q and %q are both the %s of one row; leave one kind out with %s", b.Files[other].Path, f.Path, set.names[slot], fault.Option("exclude"))
		}
		rows[name][slot] = i
	}
	return set, b.checkPairs(set, counts)
}

// checkPairs fails if a row lacks a column that others of its split have. It prefers to name a file of a
// rare column, since that is more likely to be there by mistake.
func (b *Builder) checkPairs(set sampleRows, counts map[string]int) error {
	examples := make(map[string][]int) // for each split, a file of each column
	for _, row := range set.rows {
		split := b.Files[firstFile(row)].Split()
		if examples[split] == nil {
			examples[split] = slices.Clone(row)
		}
		for slot, i := range row {
			examples[split][slot] = max(examples[split][slot], i)
		}
	}
	unmatched, partner := noFile, noFile
	for _, row := range set.rows {
		f := b.Files[firstFile(row)]
		for slot, example := range examples[f.Split()] {
			if row[slot] == noFile && example != noFile && (unmatched == noFile || counts[columnOf(f)] < counts[columnOf(b.Files[unmatched])]) {
				unmatched, partner = firstFile(row), example
			}
		}
	}
	if unmatched == noFile {
		return nil
	}
	return source.Errorf(b.Files[unmatched].Path, "it has no matching %s, though other files have one, such as %q; add that file, leave files out with %s, or convert a table of the pairs with %s; if each image is a row of its own, pass %s",
		columnOf(b.Files[partner]), b.Files[partner].Path, fault.Option("exclude"), fault.Option("files"), fault.Option("per_file", true))
}
