package splits

import (
	"path"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/source"
)

// Root is source.Root, except that an archive stands for the one folder that holds all its files, unless that is a split or a key.
func Root(files []source.File, patterns []string) string {
	root := source.Root(files, patterns)
	stem, isArchive := source.CutArchive(patterns[0])
	if !isArchive || root != patterns[0]+"/" {
		return root
	}
	top, _, _ := strings.Cut(strings.TrimPrefix(files[0].Path, root), "/")
	isSplit := top != path.Base(stem) && (IsWord(top) || NameOneSplit(top, files[0].Split()))
	isOutside := func(f source.File) bool { return !strings.HasPrefix(f.Path, root+top+"/") }
	if isSplit || strings.Contains(top, "=") || slices.ContainsFunc(files, isOutside) {
		return root
	}
	return root + top + "/"
}
