package files

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/protocol"
)

// roleWord matches a name that is or ends with a word for what its files are: a model's input, or one of
// three kinds of target.
var roleWord = regexp.MustCompile(`(?i)(?:^|[-_. ])(?:(image|img|jpegimage|rgb|input|lr)|` +
	`(mask|label|annotation|ann|gt|ground[-_ ]?truth|seg|segmentation(?:class|object)?|trimap)|(depth)|(target|hr))s?$`)

const inputRole = "input"

var roles = []string{inputRole, "mask", "depth", "target"} // of roleWord's groups

// cutRole returns a name without the word for its role, and that role or "".
func cutRole(name string) (rest, role string) {
	match := roleWord.FindStringSubmatch(name)
	if match == nil {
		return name, ""
	}
	return name[:len(name)-len(match[0])], roles[slices.IndexFunc(match[1:], func(word string) bool { return word != "" })]
}

// NamesInputs reports whether a folder has a name such as images, which is hardly that of a class.
func NamesInputs(folder string) bool {
	rest, role := cutRole(folder)
	return rest == "" && role == inputRole
}

// Stem returns a file's name without its extension. That of one of a pair also loses the word for
// its role, so 7.jpg and 7_mask.png have the same.
func (f File) Stem() string {
	stem := strings.TrimSuffix(filepath.Base(f.Path), filepath.Ext(f.Path))
	if f.Column != "" {
		stem, _ = cutRole(stem)
	}
	return stem
}

// SampleColumn names the column that holds the files of a format.
func SampleColumn(format Format) string {
	if format == NPY || format == NPZ {
		return "data"
	}
	return string(format)
}

// markPairs gives the samples their Columns, if they are inputs and targets rather than classes. They are
// if folders such as images and masks lie side by side, or if a target has the name of an input.
func markPairs(samples []*File, r protocol.Reading) {
	type reading struct{ class, stem, role string }
	read, byFolder := make([]reading, len(samples)), make(map[string]reading)
	inputFolders, targetFolders := make(map[string]bool), make(map[string]bool)
	for i, f := range samples {
		folder, known := byFolder[f.Class]
		if !known {
			folder.class, folder.role = cutRoleFolder(f.Class)
			byFolder[f.Class] = folder
			inputFolders[folder.class] = inputFolders[folder.class] || folder.role == inputRole
			targetFolders[folder.class] = targetFolders[folder.class] || (folder.role != "" && folder.role != inputRole)
		}
		stem, role := cutRole(strings.TrimSuffix(filepath.Base(f.Path), filepath.Ext(f.Path)))
		read[i] = reading{folder.class, stem, cmp.Or(folder.role, role, inputRole)}
	}
	inputs := make(map[reading]bool)
	for _, one := range read {
		inputs[one] = one.role == inputRole
	}
	if !slices.ContainsFunc(read, func(one reading) bool {
		return one.role != inputRole && (inputs[reading{one.class, one.stem, inputRole}] || (inputFolders[one.class] && targetFolders[one.class]))
	}) {
		return
	}
	hasClasses := slices.ContainsFunc(read, func(one reading) bool { return one.class != read[0].class })
	for i, f := range samples {
		if f.Class, f.Column = "", read[i].role; f.Column == inputRole {
			f.Column = SampleColumn(sampleFormat(f.Path, r))
		}
		if hasClasses {
			f.Class = read[i].class
		}
	}
}

// cutRoleFolder is cutRole for the last step of a class that has a role.
func cutRoleFolder(class string) (rest, role string) {
	steps := strings.Split(class, "/")
	for i := range slices.Backward(steps) {
		if steps[i], role = cutRole(steps[i]); role != "" {
			break
		}
	}
	return filepath.Join(steps...), role
}
