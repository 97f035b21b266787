package discover

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// ignores reports whether to leave out a file or a folder. inside is the end of its path that the user did not type.
//
// Spark and its kin start a name with _ to say that it is no part of a table. But the ids that
// name photos and clips often start so too, so samples are read wherever they are.
func (s *search) ignores(path, inside string, isFolder bool) bool {
	steps := strings.Split(inside, "/")
	name := steps[len(steps)-1]
	hidden, marked := slices.IndexFunc(steps, isHidden), slices.IndexFunc(steps, isMarked)
	switch {
	case hidden >= 0:
		if name[0] == '.' && hidden == len(steps)-1 && !isFolder && !strings.HasPrefix(name, "._") && NamedFormat(name) != "" { // macOS leaves the ._ files
			s.warn("%q is left out because its name starts with a dot", path)
		}
		return true
	case isFolder: // no folder is a note: license may be a class of images
		return false
	case isNote(name):
		return true
	case marked < 0 || s.isSample(name):
		return false
	}
	if format := NamedFormat(name); format != "" && format != Petastorm {
		s.warn("%q is left out because its name starts with _", strings.TrimSuffix(path, inside)+strings.Join(steps[:marked+1], "/"))
	}
	return true
}

// isHidden reports whether a name holds no data of any kind.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains([]string{"__MACOSX", "__pycache__", "_temporary", deltaLog, sparkLog}, name)
}

func isMarked(name string) bool { return strings.HasPrefix(name, "_") && !strings.Contains(name, "=") }

// isNote reports whether a file of this name lies beside data, and is none.
func isNote(name string) bool {
	name = strings.TrimSuffix(strings.ToLower(name), ".txt")
	notes := []string{"readme", "license", "thumbs.db", "desktop.ini", "dataset_info.json", "dataset_infos.json", splitList}
	return slices.Contains(notes, name) || strings.HasSuffix(name, ".md") || strings.HasSuffix(name, ".crc") || mappedCopy.MatchString(name)
}

// mappedCopy matches what Hugging Face's map and filter leave beside a saved dataset: its rows once more.
var mappedCopy = regexp.MustCompile(`^cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow$`)

// namesIgnored reports whether a glob asks for files that would otherwise be left out.
func namesIgnored(glob string) bool {
	steps := strings.Split(glob, "/")
	return slices.ContainsFunc(steps, isHidden) || slices.ContainsFunc(steps, isMarked) || isNote(filepath.Base(glob))
}
