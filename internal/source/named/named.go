// Package named finds the file that a row names, among those of a folder. It looks only at files that are listed
// already, so no name can lead to any other.
package named

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
)

// Path returns the path of a name in a folder. It fails if that lies outside the folder.
func Path(folder, name string) (string, error) {
	inside := strings.TrimPrefix(strings.ReplaceAll(name, `\`, "/"), folder+"/") // Windows writes backslashes
	if strings.Contains(inside, "://") || !fs.ValidPath(strings.ToValidUTF8(path.Clean(inside), "?")) {
		return "", fmt.Errorf("it names %.300q, which is outside the folder %q", name, folder)
	}
	return folder + "/" + path.Clean(inside), nil
}

// Index looks up the Named files of a listing.
type Index struct {
	files  []source.File
	byPath map[string]int
	byStem map[string][]int // by path without its extension; made on first use
}

// NewIndex returns the Index of some files.
func NewIndex(files []source.File) *Index {
	x := &Index{files: files, byPath: make(map[string]int, len(files))}
	for i, f := range files {
		if f.Named {
			x.byPath[f.Path] = i
		}
	}
	return x
}

// Find returns the index of the file at a path, which may lack its extension.
func (x *Index) Find(file string) (i int, found bool, _ error) {
	if i, found := x.byPath[file]; found {
		return i, true, nil
	}
	if x.byStem == nil {
		x.byStem = make(map[string][]int, len(x.byPath))
		for full, i := range x.byPath {
			stem := strings.TrimSuffix(full, path.Ext(full))
			x.byStem[stem] = append(x.byStem[stem], i)
		}
	}
	matches := slices.Sorted(slices.Values(x.byStem[file]))
	switch len(matches) {
	case 0:
		return 0, false, nil
	case 1:
		return matches[0], true, nil
	}
	first, second := x.files[matches[0]].Path, x.files[matches[1]].Path
	return 0, false, fault.Errorf("it may name %q or %q; leave one kind out, as with %s", first, second, fault.Option("exclude", "*"+path.Ext(second)))
}

// Folders returns the folders whose files any of the tables name, each once.
func Folders(files []source.File) (folders []string) {
	for _, f := range files {
		for _, folder := range f.Folders() {
			if !slices.Contains(folders, folder.Path) {
				folders = append(folders, folder.Path)
			}
		}
	}
	return folders
}

// Keys returns, for each file, what links it to the others. It has no absolute path, so a source that is moved keeps its key.
func Keys(files []source.File) []string {
	keys, folders := make([]string, len(files)), Folders(files)
	for i, f := range files {
		for _, folder := range f.Folders() {
			keys[i] += fmt.Sprintf(" names %q %d %q", folder.Column, slices.Index(folders, folder.Path), path.Base(folder.Path))
		}
		for n := 0; f.Named && n < len(folders); n++ {
			if name, isInside := strings.CutPrefix(f.Path, folders[n]+"/"); isInside {
				keys[i] += fmt.Sprintf(" in %d %q", n, name)
			}
		}
	}
	return keys
}
