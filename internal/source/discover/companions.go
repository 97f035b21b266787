package discover

import (
	"cmp"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/protocol"
)

// withoutCompanions leaves out, with a warning, the lists and notes that come with images, audio or video, and
// the metadata of other tools. A text file that may be a caption or a transcript stays, and is an error later.
func (s *search) withoutCompanions(files []source.File, patterns []string) []source.File {
	stemOf := func(f source.File) string { return strings.TrimSuffix(path.Base(f.Path), path.Ext(f.Path)) }
	if !slices.ContainsFunc(files, func(f source.File) bool { return f.Format.Name == "" }) || s.Reading.Format != "" {
		return files
	}
	stems, folders := make(map[string]bool), make(map[string]bool)
	for _, f := range files {
		if f.Format.Kind == source.Media {
			stems[stemOf(f)], folders[source.Parent(f.Path)] = true, true
		}
	}
	left := make(map[string][]string) // by extension
	files = slices.DeleteFunc(files, func(f source.File) bool {
		extension, isCompanion := strings.ToLower(path.Ext(f.Path)), false
		switch extension {
		case ".txt", ".pdf", ".html", ".bib", ".cff":
			isCompanion = len(stems) > 0 && !stems[stemOf(f)] && !folders[source.Parent(f.Path)]
		case ".xml", ".mat":
			isCompanion = stems[stemOf(f)]
		}
		if isCompanion = isCompanion && f.Format.Name == "" && f.Path != patterns[f.Pattern]; isCompanion {
			left[extension] = append(left[extension], f.Path)
		}
		return isCompanion
	})
	for _, extension := range slices.Sorted(maps.Keys(left)) {
		paths, remedy := left[extension], fault.Text(nil)
		if i := slices.IndexFunc(paths, func(p string) bool { return strings.Contains(strings.ToLower(path.Base(p)), "train") }); i >= 0 && extension == ".txt" {
			paths[0], remedy = paths[i], fault.Textf("; to read only the files that it lists, convert it as a table, with %s and %s", fault.Option("format", "csv"), fault.Option("files"))
		}
		s.warn("%s files are not read, and are left out: %d, such as %q%s", extension, len(paths), paths[0], remedy)
	}
	return files
}

// The lists of Speech Commands, by their splits. Its other files are for training.
var splitLists = map[string]string{"validation_list.txt": "validation", "testing_list.txt": "test"}

// markListed sets the samples' folders, and their splits from such lists, and drops the lists. It returns nil if the source has none.
func (s *search) markListed(files []source.File, patterns []string) ([]source.File, error) {
	isList := func(f source.File) bool { return splitLists[path.Base(f.Path)] != "" }
	lists := chosen(files, isList)
	if len(lists) != len(splitLists) || source.Parent(lists[0].Path) != source.Parent(lists[1].Path) || s.Reading.Split == protocol.Off {
		return nil, nil
	}
	folder, splitOf := source.Parent(lists[0].Path), make(map[string]string)
	for _, list := range lists {
		lines, err := s.readLines(list)
		if err != nil {
			return nil, err
		}
		for _, line := range lines {
			splitOf[join(folder, line)] = splitLists[path.Base(list.Path)]
		}
	}
	if !slices.ContainsFunc(files, func(f source.File) bool { return splitOf[f.Path] != "" && f.Format.IsSample(s.Reading) }) {
		return nil, nil
	} else if _, err := (splits.Finder{Reading: s.Reading}).Choose([]string{"train", "validation", "test"}, patterns[0]); err != nil {
		return nil, err
	}
	files = s.withoutCompanions(slices.DeleteFunc(files, isList), patterns)
	setFolders(files, patterns, s.Reading)
	for i, f := range files {
		if inside, isInside := strings.CutPrefix(f.Path, folder+"/"); isInside && !hasUnderscore(inside) { // _background_noise_ is no class
			files[i].SetSplit(cmp.Or(splitOf[f.Path], "train"), f.SplitDepth())
		}
	}
	return files, nil
}

// readLines returns the paths that a text file lists, with slashes.
func (s *search) readLines(list source.File) (lines []string, _ error) {
	err := s.readText(list, func(r io.Reader) error {
		text, err := io.ReadAll(r)
		for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
			if line = strings.TrimSpace(line); line != "" {
				lines = append(lines, strings.ReplaceAll(line, `\`, "/"))
			}
		}
		return err
	})
	return lines, err
}
