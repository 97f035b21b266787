// Package labels finds the targets of samples in their paths: a class folder, or a paired file such as a mask.
package labels

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/protocol"
)

// Mark sets the Class and Column of each sample that no metadata describes. It returns the sorted classes.
func Mark(files []source.File, r protocol.Reading) ([]string, error) {
	described := make(map[string]bool)
	for _, f := range files {
		if f.IsMetadata {
			described[source.Parent(f.Path)] = true
		}
	}
	samples := make([]*source.File, 0, len(files))
	for i, f := range files {
		folder := source.Parent(f.Path)
		for folder != "" && !described[folder] {
			folder = source.Parent(folder)
		}
		if folder == "" && f.Format.IsSample(r) && (f.Split() != "" || !splits.IsChosen(r.Split)) {
			samples = append(samples, &files[i])
		}
	}
	setClasses(samples)
	dropArchives(samples)
	if r.Split != protocol.Off {
		dropWrappers(samples)
	}
	if err := markPairs(samples, r); err != nil {
		return nil, err
	}
	dropPlaceholders(samples)
	classes := make(map[string]bool)
	for _, f := range samples {
		classes[f.Class()] = true
	}
	delete(classes, "")
	return slices.Sorted(maps.Keys(classes)), nil
}

// setClasses makes each sample's Folder its Class, without key=value steps and the split's name.
func setClasses(samples []*source.File) {
	type cut struct{ above, rest, below string } // the steps above the split's folder, the rest of its name, and the steps below
	cuts, aboves := make([]cut, len(samples)), make(map[string]bool)
	restOfSplit, restsDiffer := make(map[string]string), false
	for i, f := range samples {
		steps := strings.Split(f.Folder(), "/")
		at := len(steps) - f.SplitDepth()
		if f.SplitDepth() == 0 || at < 0 {
			cuts[i].below = f.Folder()
			continue
		}
		name, _ := source.CutArchive(steps[at])
		cuts[i] = cut{strings.Join(steps[:at], "/"), splits.WithoutWord(name), strings.Join(steps[at+1:], "/")}
		rest, seen := restOfSplit[f.Split()]
		restsDiffer = restsDiffer || (seen && rest != cuts[i].rest)
		restOfSplit[f.Split()], aboves[cuts[i].above] = cuts[i].rest, true
	}
	// A class leaves out what all samples of a split share, such as data and seg in data/seg_train/forest.
	for i, c := range cuts {
		if len(aboves) == 1 {
			c.above = ""
		}
		if !restsDiffer {
			c.rest = ""
		}
		if i > 0 && cuts[i] == cuts[i-1] {
			samples[i].SetClass(samples[i-1].Class())
			continue
		}
		_, class := source.Keys(filepath.Join(c.above, c.rest, c.below))
		samples[i].SetClass(class)
	}
}

// dropArchives takes the names of archives out of the classes, so that part1.zip/cat and part2.zip/cat are both cat, and
// so is cat.zip. If only those names tell the samples apart, they stay, without their extensions.
func dropArchives(samples []*source.File) {
	named, unnamed, left := make(map[string]string), make(map[string]string), make(map[string]bool)
	for _, f := range samples {
		if _, isKnown := named[f.Class()]; isKnown {
			continue
		}
		var all, kept []string
		steps := strings.Split(f.Class(), "/")
		for i, step := range steps {
			stem, isArchive := source.CutArchive(step)
			if all = append(all, stem); !isArchive || i == len(steps)-1 {
				kept = append(kept, stem)
			}
		}
		named[f.Class()], unnamed[f.Class()] = strings.Join(all, "/"), strings.Join(kept, "/")
		left[unnamed[f.Class()]] = true
	}
	if len(left) == 1 && len(named) > 1 {
		unnamed = named
	}
	for _, f := range samples {
		f.SetClass(unnamed[f.Class()])
	}
}

// classesBySplit returns the set of classes that each split has.
func classesBySplit(samples []*source.File) map[string]map[string]bool {
	all := make(map[string]map[string]bool)
	for _, f := range samples {
		if all[f.Split()] == nil {
			all[f.Split()] = make(map[string]bool)
		}
		all[f.Split()][f.Class()] = true
	}
	return all
}

// dropWrappers makes the class of train/train/cat just cat, and gives train/train none. Unpacking an archive often
// leaves such a second folder, which is named after the split and holds all of it.
func dropWrappers(samples []*source.File) {
	wrappers := make(map[string]string)
	for split, classes := range classesBySplit(samples) {
		names := slices.Sorted(maps.Keys(classes))
		top, _, hasMore := strings.Cut(names[0], "/")
		if splits.Word(top) != "" && hasMore && strings.HasPrefix(names[len(names)-1], top+"/") {
			wrappers[split] = top + "/"
		} else if len(names) == 1 && splits.NameOneSplit(top, split) {
			wrappers[split] = top
		}
	}
	for _, f := range samples {
		f.SetClass(strings.TrimPrefix(f.Class(), wrappers[f.Split()]))
	}
	if len(wrappers) > 0 {
		dropWrappers(samples)
	}
}

// dropPlaceholders removes the class of a split's only folder, such as test/unknown, if the other splits
// have several classes and it is not among them.
func dropPlaceholders(samples []*source.File) {
	bySplit, labelled := classesBySplit(samples), make(map[string]bool)
	for _, classes := range bySplit {
		if len(classes) > 1 {
			maps.Copy(labelled, classes)
		}
	}
	for _, f := range samples {
		if len(labelled) > 0 && !labelled[f.Class()] {
			f.SetClass("")
		}
	}
}
