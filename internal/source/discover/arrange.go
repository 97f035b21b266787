package discover

import (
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
	return s.label(announced.Files, make([]splitMark, len(announced.Files)))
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
	if source, err = s.label(found, marks); err == nil && s.picksSplit() {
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
