package source

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
)

func columnOf(f File) string { return cmp.Or(f.Column, discover.SampleColumn(f.Format)) }

// pair makes a row of the files that have one name and belong in different columns, such as an image
// and its mask. If all belong in one column, each is a row.
func (p *Planner) pair(samples []int) (set sampleRows, _ error) {
	counts, isTarget := make(map[string]int), make(map[string]int)
	for _, i := range samples {
		f := p.Files[i]
		if counts[columnOf(f)]++; columnOf(f) != discover.SampleColumn(f.Format) {
			isTarget[f.Column] = 1
		}
	}
	set.names = slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(isTarget[a]-isTarget[b], strings.Compare(a, b)) })
	if len(set.names) == 1 {
		for n := range samples {
			set.rows = append(set.rows, samples[n:n+1])
		}
		return set, nil
	}
	rows := make(map[string][]int)
	for _, i := range samples {
		f := p.Files[i]
		name, place := fmt.Sprintf("%q %q %q %q", f.Split, f.Class, p.keysOf(f), f.Stem()), slices.Index(set.names, columnOf(f))
		if rows[name] == nil {
			rows[name] = slices.Repeat([]int{noFile}, len(set.names))
			set.rows = append(set.rows, rows[name])
		}
		if other := rows[name][place]; other != noFile {
			return set, fault.Invalid.Errorf("sources %q and %q are both the %s of one row; leave one kind out with --exclude", p.Files[other].Path, f.Path, set.names[place])
		}
		rows[name][place] = i
	}
	return set, p.checkPairs(set, counts)
}

// checkPairs fails if a row lacks a column that others of its split have. It prefers to name a file of a
// rare column, since that is more likely the stray one.
func (p *Planner) checkPairs(set sampleRows, counts map[string]int) error {
	examples := make(map[string][]int) // for each split, a file of each column
	for _, row := range set.rows {
		split := p.Files[first(row)].Split
		if examples[split] == nil {
			examples[split] = slices.Clone(row)
		}
		for place, i := range row {
			examples[split][place] = max(examples[split][place], i)
		}
	}
	lone, partner := noFile, noFile
	for _, row := range set.rows {
		f := p.Files[first(row)]
		for place, example := range examples[f.Split] {
			if row[place] == noFile && example != noFile && (lone == noFile || counts[columnOf(f)] < counts[columnOf(p.Files[lone])]) {
				lone, partner = first(row), example
			}
		}
	}
	if lone == noFile {
		return nil
	}
	return discover.Blame(p.Files[lone].Path, fmt.Errorf("it has no matching %s, though other files have one, such as %q; add that file, leave files out with --exclude, or list the pairs in a metadata.csv; if each image is a row of its own, pass --per-file",
		columnOf(p.Files[partner]), p.Files[partner].Path))
}
