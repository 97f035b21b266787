package files

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// Arrange does for the files that a client has announced what Find does for those that it lists. If
// the client has placed them in splits, its Placements and its classes stand.
func Arrange(announced Source, patterns []string, r protocol.Reading) (Source, error) {
	s := Finder{Reading: r}.start()
	s.place(announced.Files, patterns)
	if slices.ContainsFunc(announced.Files, func(f File) bool { return f.Split != "" }) {
		return announced, checkClasses(announced)
	} else if s.picksSplit() {
		return announced, fault.Invalid.Errorf(`no file is announced with a "split"; give each its own, or leave out the option "split"`)
	}
	for i := range announced.Files {
		announced.Files[i].Placement = protocol.Placement{}
	}
	return s.label(announced.Files, make([]splitMark, len(announced.Files))), nil
}

func checkClasses(announced Source) error {
	for _, f := range announced.Files {
		if _, isListed := slices.BinarySearch(announced.Classes, f.Class); f.Class != "" && !isListed {
			return fault.Invalid.Errorf(`the class %.200q is not among the "classes"; list them all, in bytewise order`, f.Class)
		}
	}
	return nil
}

// arrange works out what the paths say of the files, and keeps those of the split that the user has picked.
func (s *search) arrange(found []File, patterns []string) (source Source, _ error) {
	s.place(found, patterns)
	marks, err := s.markSplits(found, patterns)
	if err != nil {
		return source, err
	}
	if source = s.label(found, marks); s.picksSplit() {
		source.Files, err = s.takeSplit(found, patterns)
	}
	return source, err
}

// place gives each file its Folder, and finds the metadata of samples.
func (s *search) place(found []File, patterns []string) {
	root := rootOf(found, patterns)
	hasSamples := slices.ContainsFunc(found, func(f File) bool { return s.isSample(f.Path) })
	for i, f := range found {
		if below, isBelow := strings.CutPrefix(f.Path, root); isBelow {
			found[i].Folder = Parent(below)
		}
		name, _, _ := strings.Cut(filepath.Base(f.Path), ".")
		found[i].IsMetadata = hasSamples && name == "metadata" && NamedFormat(f.Path).IsTable()
	}
}

// label gives the samples their Class and Column, unless metadata describes them.
func (s *search) label(found []File, marks []splitMark) Source {
	described := make(map[string]bool)
	for _, f := range found {
		if f.IsMetadata {
			described[Parent(f.Path)] = true
		}
	}
	var samples []*File
	var depths []int
	for i, f := range found {
		folder := Parent(f.Path)
		for folder != "" && !described[folder] {
			folder = Parent(folder)
		}
		if folder == "" && s.isSample(f.Path) {
			samples, depths = append(samples, &found[i]), append(depths, marks[i].depth)
		}
	}
	setClasses(samples, depths)
	markPairs(samples, s.Reading)
	classes := make(map[string]bool)
	for _, f := range samples {
		if f.Class != "" && (f.Split != "" || !s.picksSplit()) {
			classes[f.Class] = true
		}
	}
	return Source{found, slices.Sorted(maps.Keys(classes))}
}

// setClasses makes each sample's Folder its Class, without its key=value steps and the step that
// names its split, whose place from the end of the path is in depths.
func setClasses(samples []*File, depths []int) {
	type cut struct{ above, rest, below string } // around the word of the split
	cuts, aboves := make([]cut, len(samples)), make(map[string]bool)
	restOfSplit, restsDiffer := make(map[string]string), false
	for i, f := range samples {
		steps := strings.Split(f.Folder, "/")
		at := len(steps) - depths[i]
		if depths[i] == 0 || at < 0 {
			cuts[i].below = f.Folder
			continue
		}
		cuts[i] = cut{strings.Join(steps[:at], "/"), WithoutSplitWord(steps[at]), strings.Join(steps[at+1:], "/")}
		rest, seen := restOfSplit[f.Split]
		restsDiffer = restsDiffer || (seen && rest != cuts[i].rest)
		restOfSplit[f.Split], aboves[cuts[i].above] = cuts[i].rest, true
	}
	// What all the samples of a split share, as data and seg do in data/seg_train/forest, is no part of a class.
	for i, c := range cuts {
		if len(aboves) == 1 {
			c.above = ""
		}
		if !restsDiffer {
			c.rest = ""
		}
		_, samples[i].Class = Keys(filepath.Join(c.above, c.rest, c.below))
	}
}
