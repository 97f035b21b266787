package discover

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/labels"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/internal/source/tablelog"
	"github.com/flightsrv/flightsrv/internal/source/yolo"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// Arrange does for the files that a client has announced what Find does for those that it lists. If
// the client has put them in splits, its Placements and classes are kept. Each Format is set from the file's name,
// unless the files are linked to each other.
func Arrange(announced source.Listing, patterns []string, formats source.Formats, r protocol.Reading) (_ source.Listing, err error) {
	files := announced.Files
	if slices.ContainsFunc(files, func(f source.File) bool {
		return f.Format.Name == yolo.LabelFormat || f.Format.Name == yolo.NamesFormat
	}) {
		return announced, arrangeYOLO(files, patterns)
	} else if slices.ContainsFunc(files, func(f source.File) bool { return f.HasFixedFormat() || f.Folders() != nil }) || len(r.Files) > 0 {
		return announced, arrangeLinked(files, patterns, r)
	}
	for i, f := range files {
		files[i].Format = formats.ByPath(f.Path, r)
	}
	setFolders(files, patterns, r)
	if slices.ContainsFunc(files, func(f source.File) bool { return f.Split() != "" }) {
		return announced, checkClasses(announced)
	} else if splits.IsChosen(r.Split) {
		return announced, fault.Invalid.Errorf(`no file is announced with a "split"; give each its own, or leave out the option "split"`)
	}
	for i := range files {
		files[i].SetPlacement(protocol.Placement{})
	}
	announced.Classes, err = labels.Mark(files, r)
	return announced, err
}

// arrangeLinked sets the Folder of each table that names files.
func arrangeLinked(files []source.File, patterns []string, r protocol.Reading) error {
	n := slices.IndexFunc(files, func(f source.File) bool { return f.Named })
	if n < 0 {
		n = len(files)
	}
	lacksFolders := func(f source.File) bool { return len(f.Folders()) == 0 && f.Format.Kind != source.Schema }
	isNoCell := func(f source.File) bool { return !f.Named || !f.Format.IsSample(protocol.Reading{PerFile: new(true)}) }
	if n == 0 || slices.ContainsFunc(files[:n], lacksFolders) || slices.ContainsFunc(files[n:], isNoCell) {
		return fault.Invalid.Errorf(`the "files" are not linked in full; list the tables first, each with its "folders", and then the files in those, each with "named"`)
	}
	setFolders(files[:n], patterns, r)
	return nil
}

func checkClasses(announced source.Listing) error {
	for _, f := range announced.Files {
		if _, isListed := slices.BinarySearch(announced.Classes, f.Class()); f.Class() != "" && !isListed {
			return fault.Invalid.Errorf(`the class %.200q is not among the "classes"; list them all, in bytewise order`, f.Class())
		}
	}
	return nil
}

// arrange gives the files their folders, splits and labels, and keeps those of the chosen split.
func (s *search) arrange(files []source.File, patterns []string, logs *tablelog.Reader) (found source.Listing, err error) {
	finder := splits.Finder{Reading: s.Reading, Warn: s.warn, IsDatasetDict: logs.IsDatasetDict}
	marked, err := s.markListed(files, patterns)
	if marked != nil {
		files = marked
	} else if err == nil {
		files = s.withoutCompanions(files, patterns)
		setFolders(files, patterns, s.Reading)
		err = finder.Mark(files, patterns)
	}
	if err != nil {
		return found, err
	}
	found.Files = files
	if found.Classes, err = labels.Mark(files, s.Reading); err == nil && splits.IsChosen(s.Reading.Split) {
		found.Files, err = finder.Take(files, patterns)
	}
	return found, err
}

// setFolders sets each file's Folder and IsMetadata.
func setFolders(files []source.File, patterns []string, r protocol.Reading) {
	root := splits.Root(files, patterns)
	hasSamples := slices.ContainsFunc(files, func(f source.File) bool { return f.Format.IsSample(r) })
	for i, f := range files {
		if below, isBelow := strings.CutPrefix(f.Path, root); isBelow {
			files[i].SetFolder(source.Parent(below))
		}
		name, _, _ := strings.Cut(filepath.Base(f.Path), ".")
		files[i].IsMetadata = hasSamples && name == "metadata" && f.Format.IsTable()
	}
}

// checkSiblings fails if the source is one split of class folders, and another split has a class that it
// lacks. The two would number their classes differently.
func (s *search) checkSiblings(own source.Listing, patterns []string) error {
	if len(own.Classes) == 0 || s.Reading.Split != "" || s.Reading.Like != "" {
		return nil
	}
	root := strings.TrimSuffix(splits.Root(own.Files, patterns), "/")
	for _, split := range []string{root, source.Parent(root)} { // as in val/cat, and val/images/cat
		word, parent := splits.Word(filepath.Base(split)), source.Parent(split)
		if word == "" {
			continue
		}
		for _, name := range s.subfolders(parent + "/") {
			if !splits.AreSiblings(name, filepath.Base(split)) {
				continue
			}
			classes := s.classesAt(parent+"/"+name, split, patterns)
			for _, class := range classes {
				// A sibling's only folder, such as test/unknown, is not a class.
				if _, has := slices.BinarySearch(own.Classes, class); !has && len(classes) > 1 {
					return source.Errorf(root, "it lacks the class %q, which %q has, so the two would number their classes differently; convert %q with %s, take the classes of a converted dataset with %s, or if they are meant to differ, pass %s",
						class, parent+"/"+name, parent, fault.Option("split", word), fault.Option("like"), fault.Option("like", false))
				}
			}
		}
	}
	return nil
}

// subfolders returns the names in a folder that may be folders too. It returns none on an error.
func (s *search) subfolders(folder string) (names []string) {
	if s.depthOf(folder) > 0 {
		names, _ = s.namesIn(strings.TrimSuffix(folder, "/"), "")
	} else if !storage.IsRemote(folder) {
		names, _ = s.namesIn(folder, "")
	} else if remote, name, err := s.Schemes.Open(folder); err == nil {
		names, _ = remote.Folders(s.ctx, name)
	}
	return names
}

// classesAt returns the classes that the patterns give once they are moved from a split's folder to a
// sibling's. It ignores what cannot be listed.
func (s *search) classesAt(sibling, split string, patterns []string) []string {
	s = newSearch(s.ctx, s.Options)
	s.Warn = nil
	var files []source.File
	moved := make([]string, len(patterns))
	for i, pattern := range patterns {
		moved[i] = sibling + strings.TrimPrefix(pattern, split)
		if more, err := s.list(moved[i]); err == nil {
			files = append(files, more...)
		}
	}
	if len(files) == 0 {
		return nil
	}
	setFolders(files, moved, s.Reading)
	classes, _ := labels.Mark(files, s.Reading) // folders that may be pairs have no classes
	return classes
}
