package files

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/protocol"
)

// checkSiblings fails if the source is one split of class folders, and another split has a class that it
// lacks. The two would number their classes differently.
func (f Finder) checkSiblings(own Source, patterns []string) error {
	if len(own.Classes) == 0 || f.Reading.Split != "" || f.Reading.Like != "" {
		return nil
	}
	root := strings.TrimSuffix(rootOf(own.Files, patterns), "/")
	for _, split := range []string{root, Parent(root)} { // as in val/cat, and val/images/cat
		before, word, after := SplitWord(filepath.Base(split))
		if word == "" {
			continue
		}
		for _, other := range slices.Sorted(maps.Keys(splitWords)) {
			sibling := Parent(split) + "/" + before + inCaseOf(word, other) + after
			if sibling == split {
				continue
			}
			for _, class := range f.classesAt(sibling, split, patterns) {
				if _, has := slices.BinarySearch(own.Classes, class); !has {
					return Blame(root, fmt.Errorf("it lacks the class %q, which %q has, so the two would number their classes differently; convert %q with --split %s, or take the classes of a converted dataset with --like",
						class, sibling, Parent(split), strings.ToLower(word)))
				}
			}
		}
	}
	return nil
}

// classesAt returns the classes that the patterns give once they are moved from a split's folder to a
// sibling's. One that is missing or cannot be listed has none.
func (f Finder) classesAt(sibling, split string, patterns []string) []string {
	f.Warn, f.Reading.Split = nil, protocol.Off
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
	source, _ := s.arrange(found, moved) // without splits, it cannot fail
	return source.Classes
}

// inCaseOf writes a lower-case word as the model is written: train, Train or TRAIN.
func inCaseOf(model, word string) string {
	switch model {
	case strings.ToLower(model):
		return word
	case strings.ToUpper(model):
		return strings.ToUpper(word)
	}
	return strings.ToUpper(word[:1]) + word[1:]
}
