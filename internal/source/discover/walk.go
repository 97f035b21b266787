package discover

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/flightsrv/flightsrv/internal/storage"
)

const wildcards = "*?[{"

// expand returns the files that a pattern stands for on this machine.
func (s *search) expand(pattern string) ([]string, error) {
	if err := s.Allow(pattern); err != nil {
		return nil, err
	}
	// A file or a folder whose name has brackets is not a glob.
	base, glob := splitAt(pattern, isFolder)
	if _, err := os.Lstat(pattern); err == nil || !strings.ContainsAny(glob, wildcards) {
		paths, err := s.walk(pattern, "", nil)
		if slices.Equal(paths, []string{pattern}) && s.excludes(pattern) { // walk applies exclusions only inside folders
			return nil, err
		}
		return paths, err
	}
	matches, err := doublestar.Glob(os.DirFS(base), glob, doublestar.WithFailOnIOErrors(), doublestar.WithNoFollow())
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, match := range matches {
		path, inside := filepath.Join(base, match), match
		if namesIgnored(glob) || match == "." {
			inside = ""
		}
		if s.skipsAny(base, match) || s.excludes(path) || (inside != "" && s.ignores(path, inside, isFolder(path))) {
			continue
		}
		found, err := s.walk(path, inside, nil)
		if err != nil {
			return nil, err
		}
		paths = append(paths, found...)
	}
	return paths, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// splitAt cuts an absolute pattern after its longest folder that is meant literally.
func splitAt(pattern string, literal func(dir string) bool) (base, glob string) {
	for base = filepath.Dir(pattern); base != filepath.Dir(base) && !literal(base); {
		base = filepath.Dir(base)
	}
	return base, strings.TrimPrefix(pattern[min(len(base), len(pattern)):], "/")
}

// skip reports whether a folder is a cache, or is one that the caller never wants entered.
func (s *search) skip(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, storage.CacheMarker))
	return err == nil || (s.Skip != nil && s.Skip(dir))
}

// skipsAny reports whether to skip any folder between base and a match of a glob.
func (s *search) skipsAny(base, match string) bool {
	return match != "." && (s.skip(filepath.Join(base, match)) || s.skipsAny(base, filepath.Dir(match)))
}

// walk returns the files at or under path. inside is the end of path that the user did not type.
// It follows links, and uses the folders above path to detect a loop.
func (s *search) walk(path, inside string, above []fs.FileInfo) ([]string, error) {
	if err := s.Allow(path); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	if slices.ContainsFunc(above, func(dir fs.FileInfo) bool { return os.SameFile(dir, info) }) {
		return nil, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		child, steps := filepath.Join(path, entry.Name()), filepath.Join(inside, entry.Name())
		holdsFiles := !entry.Type().IsRegular() && isFolder(child)
		if s.excludes(child) || (holdsFiles && s.skip(child)) || s.ignores(child, steps, holdsFiles) {
			continue
		}
		var found []string
		if holdsFiles {
			found, err = s.walk(child, steps, append(above, info))
		} else {
			found, err = []string{child}, s.Allow(child) // Identify reports a file that cannot be read
		}
		if err != nil {
			return nil, err
		}
		paths = append(paths, found...)
	}
	return paths, nil
}
