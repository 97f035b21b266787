package discover

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/protocol"
)

// PicksSplit reports whether the option asks for one split, or for all of them with a column.
func PicksSplit(split protocol.Choice) bool { return split != "" && split != protocol.Off }

func (s *search) picksSplit() bool { return PicksSplit(s.Reading.Split) }

// markSplits gives each file its Split, and returns where the paths name them. It fails if a source
// has several splits, and the user has not said which to take.
func (s *search) markSplits(found []File, patterns []string) ([]splitMark, error) {
	if s.Reading.Split == protocol.Off {
		return make([]splitMark, len(found)), nil
	}
	splits, err := s.splitsOfSources(found, patterns)
	switch {
	case err != nil:
		return nil, err
	case !s.picksSplit() && !splits.isWhole():
		return make([]splitMark, len(found)), nil
	case len(splits.names) < 2 && !splits.complete:
		return nil, Blame(patterns[0], errNoSplits)
	}
	names := usualNames(splits.names)
	for i, mark := range splits.marks {
		found[i].Split = names[mark.name]
	}
	return splits.marks, nil
}

// splitsOfSources looks for splits within each source. Unless all have some, the user may have
// listed one source for each split, so it then looks at them together.
func (s *search) splitsOfSources(found []File, patterns []string) (splitting, error) {
	all, inEach := splitting{complete: true}, true
	for rest := found; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(f File) bool { return f.pattern != rest[0].pattern })
		if n < 0 {
			n = len(rest)
		}
		own, pattern := rest[:n], patterns[rest[0].pattern]
		splits := s.splitsOf(own, rootOf(own, []string{pattern}))
		if err := s.checkSplits(own, splits, pattern); err != nil || len(patterns) == 1 {
			return splits, Blame(pattern, err)
		}
		all.marks, all.names = append(all.marks, splits.marks...), append(all.names, splits.names...)
		inEach, rest = inEach && len(splits.names) > 1, rest[n:]
	}
	if !inEach {
		return s.splitsOf(found, rootOf(found, patterns)), nil
	}
	all.names = slices.Compact(slices.Sorted(slices.Values(all.names)))
	return all, nil
}

// checkSplits fails if the splits of one source would be read together unasked.
func (s *search) checkSplits(found []File, splits splitting, pattern string) error {
	switch {
	case s.picksSplit():
		return s.checkOneDataset(found, splits, pattern)
	case splits.isWhole():
		names := usualNames(splits.names)
		return fmt.Errorf("it has the splits %s, which must not be trained on together; take one, as with --split %s; --split all takes every one and adds a column, and --split false reads the files as they are",
			listed(names, splits.names), names[firstToSuggest(splits.names)])
	case len(splits.names) > 1 && !s.isSample(found[0].Path):
		s.warn("the source %q is read whole, although some of its files are named after splits; to take one, pass --split", pattern)
	}
	return nil
}

// checkOneDataset fails if a split is taken from a folder whose subfolders each have splits of tables. They
// may be the folds of one dataset, or the Hub's configurations, which repeat its rows.
func (s *search) checkOneDataset(found []File, splits splitting, pattern string) error {
	firstSplit, holder := make(map[string]string), ""
	for i, mark := range splits.marks {
		folder, isInside := strings.CutPrefix(found[i].Path, pattern+"/")
		if !isInside || mark.name == "" || s.isSample(folder) {
			continue
		}
		for range mark.depth + 1 {
			folder = Parent(folder)
		}
		_, folder = Keys(folder)
		if firstSplit[folder] = cmp.Or(firstSplit[folder], mark.name); firstSplit[folder] == mark.name {
			continue
		}
		if holder != "" && folder != "" && holder != folder {
			return fmt.Errorf("its folders %q and %q each have splits, and may hold the same rows; convert one of them, or to join them, give the glob %q", holder, folder, pattern+"/*")
		}
		holder = cmp.Or(folder, holder)
	}
	return nil
}

var errNoSplits = fault.Invalid.Errorf("its files and folders are not named after splits, such as train and test; leave out --split")

// usualNames maps val to validation and so on, unless that would make one split of two.
func usualNames(spelled []string) map[string]string {
	names := make(map[string]string)
	for _, name := range spelled {
		names[name] = name
		if usual := splitWords[name]; usual != "" && !slices.ContainsFunc(spelled, func(other string) bool { return other != name && SameSplit(other, name) }) {
			names[name] = usual
		}
	}
	return names
}

func firstToSuggest(spelled []string) string {
	return spelled[max(0, slices.IndexFunc(spelled, func(name string) bool {
		_, word, _ := SplitWord(name)
		return SameSplit(word, "train")
	}))]
}

func listed(names map[string]string, spelled []string) string {
	quoted := make([]string, len(spelled))
	for i, name := range spelled {
		quoted[i] = fmt.Sprintf("%q", names[name])
	}
	return strings.Join(quoted, ", ")
}

// takeSplit keeps the files of the split that the user has picked, and the metadata that all splits share.
func (s *search) takeSplit(found []File, patterns []string) ([]File, error) {
	var names []string
	hasSplits := make([]bool, len(patterns))
	for _, f := range found {
		hasSplits[f.pattern] = hasSplits[f.pattern] || f.Split != ""
		if f.Split != "" && !slices.Contains(names, f.Split) {
			names = append(names, f.Split)
		}
	}
	wanted := string(s.Reading.Split)
	if s.Reading.Split != protocol.AllSplits && !slices.Contains(names, wanted) {
		i := slices.IndexFunc(names, func(name string) bool { return SameSplit(name, wanted) })
		if i < 0 {
			return nil, Blame(patterns[0], fmt.Errorf("it has no split %q; %s", wanted, suggest.Among(wanted, "splits", names)))
		}
		wanted = names[i]
	}
	var kept, strays []File
	for _, f := range found {
		switch {
		case !hasSplits[f.pattern] && !f.IsMetadata:
			return nil, Blame(patterns[f.pattern], errNoSplits)
		case f.Split == "" && !f.IsMetadata:
			strays = append(strays, f)
		case f.Split == "" || f.Split == wanted || s.Reading.Split == protocol.AllSplits:
			kept = append(kept, f)
		}
	}
	if len(strays) > 0 {
		s.warn("files that are in no split are left out: %d, such as %q", len(strays), strays[0].Path)
	}
	return kept, nil
}
