package discover

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/tablelog"
)

// ignores reports whether to leave out a file or a folder. inside is the end of its path that the user did not type.
//
// Spark and similar tools start a name with _ if it is not part of the table. The names of photos and
// clips often start with _ too, so that rule does not apply to samples.
func (s *search) ignores(path, inside string, isFolder bool) bool {
	steps := strings.Split(inside, "/")
	name := steps[len(steps)-1]
	hidden, underscored := slices.IndexFunc(steps, isHidden), slices.IndexFunc(steps, hasUnderscore)
	switch {
	case hidden >= 0:
		if name[0] == '.' && hidden == len(steps)-1 && !isFolder && !strings.HasPrefix(name, "._") && s.formatOf(name).Name != "" { // macOS leaves the ._ files
			s.warn("%q is left out because its name starts with a dot", path)
		}
		return true
	case isFolder: // a folder named license may be a class of images
		return false
	case isNote(name):
		return true
	case underscored < 0 || s.formatOf(name).IsSample(s.Reading):
		return false
	}
	if format := s.formatOf(name); format.Name != "" && format.Kind != source.Schema {
		s.warn("%q is left out because its name starts with _", strings.TrimSuffix(path, inside)+strings.Join(steps[:underscored+1], "/"))
	}
	return true
}

// isHidden reports whether a name holds no data of any kind.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains([]string{"__MACOSX", "__pycache__", "_temporary"}, name) || tablelog.IsLogFolder(name)
}

func hasUnderscore(name string) bool {
	return strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
}

// isNote reports whether a file of this name accompanies data, such as a README.
func isNote(name string) bool {
	name = strings.TrimSuffix(strings.ToLower(name), ".txt")
	notes := []string{"readme", "license", "thumbs.db", "desktop.ini", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"}
	return slices.Contains(notes, name) || strings.HasSuffix(name, ".md") || strings.HasSuffix(name, ".crc") || mappedCopy.MatchString(name)
}

// mappedCopy matches the copies of rows that Hugging Face's map and filter leave beside a saved dataset.
var mappedCopy = regexp.MustCompile(`^cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow$`)

// namesIgnored reports whether a glob asks for files that would otherwise be left out.
func namesIgnored(glob string) bool {
	steps := strings.Split(glob, "/")
	return slices.ContainsFunc(steps, isHidden) || slices.ContainsFunc(steps, hasUnderscore) || isNote(filepath.Base(glob))
}
