// Package splits finds splits, such as train and test, in the paths of a source's files.
package splits

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/protocol"
)

// IsChosen reports whether the option asks for one split, or for all of them with a column.
func IsChosen(split protocol.Choice) bool { return split != "" && split != protocol.Off }

// Finder finds the splits of one conversion.
type Finder struct {
	Reading       protocol.Reading
	Warn          func(format string, args ...any)
	IsDatasetDict func(folder string) bool // may be nil
}

// Mark sets each file's Split and SplitDepth. It fails if a source has several splits, and the user has chosen none.
func (s Finder) Mark(files []source.File, patterns []string) error {
	if s.Reading.Split == protocol.Off {
		return nil
	}
	splits, err := s.bestOfSources(files, patterns)
	switch {
	case err != nil, !IsChosen(s.Reading.Split) && !splits.isWhole():
		return err
	case len(splits.names) < 2 && !splits.complete:
		return source.Error(patterns[0], errNoSplits)
	}
	names := usualNames(splits.names)
	for i, m := range splits.matches {
		files[i].SetSplit(names[m.name], m.depth)
	}
	return nil
}

// FindsSeveral reports whether the files of one source are named after more than one split.
func (s Finder) FindsSeveral(files []source.File, pattern string) bool {
	return len(files) > 1 && len(s.best(files, Root(files, []string{pattern})).names) > 1
}

// Of returns the splits of the samples at some relative paths, if there are several and they cover all samples.
// A folder that holds them all is not looked at.
func Of(paths []string) []string {
	var files []source.File
	for _, path := range paths {
		files = append(files, source.File{Path: "/" + path, Format: &source.Format{Kind: source.Media}})
	}
	if len(files) < 2 {
		return nil
	} else if splits := (Finder{}).best(files, source.Root(files, nil)); splits.isWhole() {
		return splits.names
	}
	return nil
}

// IsInOther reports whether a relative path names a split other than the chosen one.
func IsInOther(path string, chosen protocol.Choice) bool {
	steps := strings.Split(path, "/")
	split := cmp.Or(byFolder(source.File{}, steps).name, Word(steps[len(steps)-1]))
	return IsChosen(chosen) && chosen != protocol.AllSplits && split != "" && !sameSplit(split, string(chosen))
}

// bestOfSources looks for splits within each source. If some source has none, it looks at all
// sources together, since the user may have listed one for each split.
func (s Finder) bestOfSources(files []source.File, patterns []string) (splitSet, error) {
	all, inEach := splitSet{complete: true}, true
	for rest := files; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(f source.File) bool { return f.Pattern != rest[0].Pattern })
		if n < 0 {
			n = len(rest)
		}
		own, pattern := rest[:n], patterns[rest[0].Pattern]
		splits := s.best(own, Root(own, []string{pattern}))
		if err := s.checkSplits(own, splits, pattern); err != nil || len(patterns) == 1 {
			return splits, source.Error(pattern, err)
		}
		all.matches, all.names = append(all.matches, splits.matches...), append(all.names, splits.names...)
		inEach, rest = inEach && len(splits.names) > 1, rest[n:]
	}
	if !inEach {
		return s.best(files, source.Root(files, patterns)), nil
	}
	all.names = slices.Compact(slices.Sorted(slices.Values(all.names)))
	return all, nil
}

// checkSplits fails if the splits of one source would be read together, though the user has not asked for that.
func (s Finder) checkSplits(files []source.File, splits splitSet, pattern string) error {
	switch {
	case IsChosen(s.Reading.Split):
		return s.checkOneDataset(files, splits, pattern)
	case splits.isWhole():
		return unchosenError(splits.names)
	case len(splits.names) > 1 && !files[0].Format.IsSample(s.Reading):
		if splits.hasMatchingNames(files) {
			return unchosenError(splits.names)
		}
		s.Warn("the source %q is read whole, although some of its files are named after splits; to take one, pass %s", pattern, fault.Option("split"))
	}
	return nil
}

func unchosenError(spelled []string) error {
	names, quoted := usualNames(spelled), make([]string, len(spelled))
	for i, name := range spelled {
		quoted[i] = strconv.Quote(names[name])
	}
	train := max(0, slices.IndexFunc(spelled, func(name string) bool { return sameSplit(Word(name), "train") }))
	return fault.Errorf("it has the splits %s, which must not be trained on together; take one, as with %s; %s takes every one and adds a column, and %s reads the files as they are",
		strings.Join(quoted, ", "), fault.Option("split", names[spelled[train]]), fault.Option("split", protocol.AllSplits), fault.Option("split", false))
}

// Choose returns those of a source's splits that the user wants. It fails if there are several, and the user has chosen none.
func (s Finder) Choose(names []string, pattern string) ([]string, error) {
	wanted := string(s.Reading.Split)
	switch {
	case wanted == "" && len(names) > 1:
		return nil, source.Error(pattern, unchosenError(names))
	case !IsChosen(s.Reading.Split) || s.Reading.Split == protocol.AllSplits:
		return names, nil
	case slices.Contains(names, wanted):
		return []string{wanted}, nil
	}
	i := slices.IndexFunc(names, func(name string) bool { return sameSplit(name, wanted) })
	if i < 0 {
		return nil, source.Errorf(pattern, "it has no split %q; %s", wanted, suggest.Among(wanted, "splits", names))
	}
	return names[i : i+1], nil
}

// checkOneDataset fails if a split is taken from a folder whose subfolders each have splits of tables. They
// may be the folds of one dataset, or the Hub's configurations, which repeat its rows.
func (s Finder) checkOneDataset(files []source.File, splits splitSet, pattern string) error {
	firstSplit, withSplits := make(map[string]string), ""
	for i, m := range splits.matches {
		folder, isInside := strings.CutPrefix(files[i].Path, pattern+"/")
		if !isInside || m.name == "" || files[i].Format.IsSample(s.Reading) {
			continue
		}
		for range m.depth + 1 {
			folder = source.Parent(folder)
		}
		_, folder = source.Keys(folder)
		if firstSplit[folder] = cmp.Or(firstSplit[folder], m.name); firstSplit[folder] == m.name {
			continue
		}
		if withSplits != "" && folder != "" && withSplits != folder {
			return fmt.Errorf("its folders %q and %q each have splits, and may hold the same rows; convert one of them, or to join them, give the glob %q", withSplits, folder, pattern+"/*")
		}
		withSplits = cmp.Or(folder, withSplits)
	}
	return nil
}

var errNoSplits = fault.Invalid.Errorf("its files and folders are not named after splits, such as train and test; leave out %s", fault.Option("split"))

// usualNames maps val to validation and so on, unless that would make one split of two.
func usualNames(spelled []string) map[string]string {
	names := make(map[string]string)
	for _, name := range spelled {
		names[name] = name
		if usual := usualName[name]; usual != "" && !slices.ContainsFunc(spelled, func(other string) bool { return other != name && sameSplit(other, name) }) {
			names[name] = usual
		}
	}
	return names
}

// Take returns the marked files of the chosen split, and the metadata that all splits share. It overwrites files.
func (s Finder) Take(files []source.File, patterns []string) ([]source.File, error) {
	var names []string
	hasSplits := make([]bool, len(patterns))
	for _, f := range files {
		hasSplits[f.Pattern] = hasSplits[f.Pattern] || f.Split() != ""
		if f.Split() != "" && !slices.Contains(names, f.Split()) {
			names = append(names, f.Split())
		}
	}
	wanted, err := s.Choose(names, patterns[0])
	if err != nil {
		return nil, err
	}
	kept, outside, example := files[:0], 0, ""
	for _, f := range files {
		switch {
		case !hasSplits[f.Pattern] && !f.IsMetadata:
			return nil, source.Error(patterns[f.Pattern], errNoSplits)
		case f.Split() == "" && !f.IsMetadata:
			outside, example = outside+1, cmp.Or(example, f.Path)
		case f.Split() == "" || slices.Contains(wanted, f.Split()):
			kept = append(kept, f)
		}
	}
	if outside > 0 {
		s.Warn("files that are in no split are left out: %d, such as %q", outside, example)
	}
	return kept, nil
}
