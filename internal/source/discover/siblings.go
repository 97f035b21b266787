package discover

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/labels"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// checkSiblings fails if the source is one split of class folders, and another split has a class that it
// lacks. The two would number their classes differently.
func (s *search) checkSiblings(own source.Listing, patterns []string) error {
	if len(own.Classes) == 0 || s.Reading.Split != "" || s.Reading.Like != "" {
		return nil
	}
	root := strings.TrimSuffix(source.Root(own.Files, patterns), "/")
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
	if !storage.IsRemote(folder) {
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
