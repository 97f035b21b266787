package discover

import (
	"slices"
	"sort"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// Buckets looks at objects, by their URLs. The Files that it gives have no Format yet.
type Buckets interface {
	// Stat returns nil if there is no such object.
	Stat(url string) (*File, error)
	// List returns the objects whose URLs start with prefix.
	List(prefix string) ([]File, error)
	// Folders returns the names of the folders directly under a prefix that ends with a slash.
	Folders(prefix string) ([]string, error)
	// Read returns the bytes of an object that List gave.
	Read(object File) ([]byte, error)
}

// listObjects treats the slashes in keys as a file system would.
func (s *search) listObjects(pattern string) ([]File, error) {
	if s.Buckets == nil {
		return nil, fault.Invalid.Errorf("it is not on this machine, so it cannot be uploaded; let the server read it")
	}
	if err := s.allow(pattern); err != nil {
		return nil, err
	}
	if strings.Contains(pattern[len(objectScheme):], "/") {
		switch file, err := s.Buckets.Stat(pattern); {
		case err != nil, file != nil && s.excludes(file.Path):
			return nil, err
		case file != nil:
			return []File{*file}, nil
		}
	}
	// As with files, a folder whose name has brackets is not a glob.
	base, glob := pattern+"/", ""
	listed, err := s.objectsWith(base)
	if wildcard := strings.IndexAny(pattern, wildcards); err == nil && len(listed) == 0 && wildcard >= 0 {
		base = pattern[:strings.LastIndex(pattern[:wildcard], "/")+1]
		if glob = pattern[len(base):]; !doublestar.ValidatePattern(glob) {
			return nil, doublestar.ErrBadPattern
		}
		if err := s.allow(base); err != nil {
			return nil, err
		}
		listed, err = s.objectsWith(pattern[:wildcard])
	}
	if err != nil {
		return nil, err
	}

	var caches []string
	for _, o := range listed {
		if dir, isMarker := strings.CutSuffix(o.Path, "/"+CacheMarker); isMarker && dir != pattern {
			caches = append(caches, dir+"/")
		}
	}
	return slices.DeleteFunc(slices.Clone(listed), func(o File) bool {
		inCache := slices.ContainsFunc(caches, func(dir string) bool { return strings.HasPrefix(o.Path, dir) })
		isFolder := strings.HasSuffix(o.Path, "/") || strings.HasSuffix(o.Path, "_$folder$")
		return inCache || isFolder || s.excludes(o.Path) || !s.picks(base, glob, o.Path[len(base):])
	}), nil
}

// objectsWith returns the objects whose URLs start with prefix, in order of path. It asks the
// store only if no earlier listing holds them.
func (s *search) objectsWith(prefix string) ([]File, error) {
	for n := len(prefix); n > 0; n-- {
		if listed, found := s.listings[prefix[:n]]; found {
			start := sort.Search(len(listed), func(i int) bool { return listed[i].Path >= prefix })
			listed = listed[start:]
			return listed[:sort.Search(len(listed), func(i int) bool { return !strings.HasPrefix(listed[i].Path, prefix) })], nil
		}
	}
	listed, err := s.Buckets.List(prefix)
	if err == nil {
		slices.SortFunc(listed, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
		s.listings[prefix] = listed
	}
	return listed, err
}

// picks reports whether a key under base is, or lies in, something that the glob matches. An empty
// glob matches base itself.
func (s *search) picks(base, glob, key string) bool {
	steps := strings.Split(key, "/")
	for n := range len(steps) + 1 {
		if (glob == "") != (n == 0) || (n > 0 && !doublestar.MatchUnvalidated(glob, strings.Join(steps[:n], "/"))) {
			continue
		}
		spelled := 0
		if namesIgnored(glob) {
			spelled = n
		}
		if spelled < len(steps) && s.ignores(base+key, strings.Join(steps[spelled:], "/"), false) {
			continue
		}
		return !slices.Contains(steps, "..") && !slices.Contains(steps, ".")
	}
	return false
}
