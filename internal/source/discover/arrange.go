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
	"github.com/flightsrv/flightsrv/protocol"
)

// Arrange does for the files that a client has announced what Find does for those that it lists. If
// the client has put them in splits, its Placements and classes are kept. Each Format is set from the file's name.
func Arrange(announced source.Listing, patterns []string, formats source.Formats, r protocol.Reading) (_ source.Listing, err error) {
	files := announced.Files
	for i, f := range files {
		files[i].Format = formats.ByPath(f.Path, r)
	}
	setFolders(files, patterns, r)
	if slices.ContainsFunc(files, func(f source.File) bool { return f.Split != "" }) {
		return announced, checkClasses(announced)
	} else if splits.IsChosen(r.Split) {
		return announced, fault.Invalid.Errorf(`no file is announced with a "split"; give each its own, or leave out the option "split"`)
	}
	for i := range files {
		files[i].Placement = protocol.Placement{}
	}
	announced.Classes, err = labels.Mark(files, r)
	return announced, err
}

func checkClasses(announced source.Listing) error {
	for _, f := range announced.Files {
		if _, isListed := slices.BinarySearch(announced.Classes, f.Class); f.Class != "" && !isListed {
			return fault.Invalid.Errorf(`the class %.200q is not among the "classes"; list them all, in bytewise order`, f.Class)
		}
	}
	return nil
}

// arrange gives the files their folders, splits and labels, and keeps those of the chosen split.
func (s *search) arrange(files []source.File, patterns []string, logs *tablelog.Reader) (found source.Listing, err error) {
	setFolders(files, patterns, s.Reading)
	finder := splits.Finder{Reading: s.Reading, Warn: s.warn, IsDatasetDict: logs.IsDatasetDict}
	if err := finder.Mark(files, patterns); err != nil {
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
	root := source.Root(files, patterns)
	hasSamples := slices.ContainsFunc(files, func(f source.File) bool { return f.Format.IsSample(r) })
	for i, f := range files {
		if below, isBelow := strings.CutPrefix(f.Path, root); isBelow {
			files[i].Folder = source.Parent(below)
		}
		name, _, _ := strings.Cut(filepath.Base(f.Path), ".")
		files[i].IsMetadata = hasSamples && name == "metadata" && f.Format.IsTable()
	}
}
