package discover

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/protocol"
)

// label gives the samples their Class and Column, unless metadata describes them. marks tells where the
// paths name their splits.
func (s *search) label(found []File, marks []splitMark) (Source, error) {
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
		if folder == "" && s.isSample(f.Path) && (f.Split != "" || !s.picksSplit()) {
			samples, depths = append(samples, &found[i]), append(depths, marks[i].depth)
		}
	}
	setClasses(samples, depths)
	if s.Reading.Split != protocol.Off {
		dropWrappers(samples)
	}
	if err := markPairs(samples, s.Reading); err != nil {
		return Source{}, err
	}
	dropPlaceholders(samples)
	classes := make(map[string]bool)
	for _, f := range samples {
		classes[f.Class] = true
	}
	delete(classes, "")
	return Source{found, slices.Sorted(maps.Keys(classes))}, nil
}

// setClasses makes each sample's Folder its Class, without its key=value steps and the step that
// names its split. depths has the depth of each sample's splitMark.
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

// classesBySplit returns the set of classes that each split has.
func classesBySplit(samples []*File) map[string]map[string]bool {
	all := make(map[string]map[string]bool)
	for _, f := range samples {
		if all[f.Split] == nil {
			all[f.Split] = make(map[string]bool)
		}
		all[f.Split][f.Class] = true
	}
	return all
}

// dropWrappers makes the class of train/train/cat just cat. Unpacking an archive often leaves such a second
// folder, which is named after the split and holds all its classes.
func dropWrappers(samples []*File) {
	wrappers := make(map[string]string)
	for split, classes := range classesBySplit(samples) {
		names := slices.Sorted(maps.Keys(classes))
		top, _, hasMore := strings.Cut(names[0], "/")
		if _, word, _ := SplitWord(top); word != "" && hasMore && strings.HasPrefix(names[len(names)-1], top+"/") {
			wrappers[split] = top + "/"
		}
	}
	for _, f := range samples {
		f.Class = strings.TrimPrefix(f.Class, wrappers[f.Split])
	}
	if len(wrappers) > 0 {
		dropWrappers(samples)
	}
}

// dropPlaceholders leaves a split without labels if it has one folder, such as test/unknown, that is not
// among the several classes of the other splits.
func dropPlaceholders(samples []*File) {
	bySplit, labelled := classesBySplit(samples), make(map[string]bool)
	for _, classes := range bySplit {
		if len(classes) > 1 {
			maps.Copy(labelled, classes)
		}
	}
	for _, f := range samples {
		if len(labelled) > 0 && !labelled[f.Class] {
			f.Class = ""
		}
	}
}
