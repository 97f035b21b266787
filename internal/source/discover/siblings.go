package discover

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// checkSiblings fails if the source is one split of class folders, and another split has a class that it
// lacks. The two would number their classes differently.
func (f Finder) checkSiblings(own Source, patterns []string) error {
	if len(own.Classes) == 0 || f.Reading.Split != "" || f.Reading.Like != "" {
		return nil
	}
	root := strings.TrimSuffix(rootOf(own.Files, patterns), "/")
	for _, split := range []string{root, Parent(root)} { // as in val/cat, and val/images/cat
		_, word, _ := SplitWord(filepath.Base(split))
		if word == "" {
			continue
		}
		for _, sibling := range f.siblingsOf(split) {
			classes := f.classesAt(sibling, split, patterns)
			for _, class := range classes {
				// A sibling's only folder, such as test/unknown, is no class.
				if _, has := slices.BinarySearch(own.Classes, class); !has && len(classes) > 1 {
					return Blame(root, fmt.Errorf("it lacks the class %q, which %q has, so the two would number their classes differently; convert %q with --split %s, take the classes of a converted dataset with --like, or if they are meant to differ, pass --like false",
						class, sibling, Parent(split), strings.ToLower(word)))
				}
			}
		}
	}
	return nil
}

// siblingsOf returns the folders beside a split's that are named after other splits. If their parent
// cannot be listed, there are none.
func (f Finder) siblingsOf(split string) (siblings []string) {
	var names []string
	if parent := Parent(split); !IsObject(split) {
		entries, _ := os.ReadDir(parent + "/")
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
	} else if IsObject(parent) {
		names, _ = f.Buckets.Folders(parent + "/")
	}
	own := filepath.Base(split)
	_, ownWord, _ := SplitWord(own)
	for _, name := range names {
		if _, word, _ := SplitWord(name); word != "" && !strings.EqualFold(word, ownWord) && qualifier(name) == qualifier(own) {
			siblings = append(siblings, Parent(split)+"/"+name)
		}
	}
	return siblings
}

// classesAt returns the classes that the patterns give once they are moved from a split's folder to a
// sibling's. One that cannot be listed has none.
func (f Finder) classesAt(sibling, split string, patterns []string) []string {
	f.Warn = nil
	s := f.start()
	var found []File
	moved := make([]string, len(patterns))
	for i, pattern := range patterns {
		moved[i] = sibling + strings.TrimPrefix(pattern, split)
		if more, err := s.list(moved[i]); err == nil {
			found = append(found, more...)
		}
	}
	if len(found) == 0 {
		return nil
	}
	s.place(found, moved)
	source, _ := s.label(found, make([]splitMark, len(found))) // folders that may be pairs have no classes
	return source.Classes
}
