package discover

import (
	"errors"
	"io/fs"
	"slices"
	"sort"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// statRemote reports a folder as fs.ErrNotExist. Some tools mark a folder with an empty file, and a policy
// for "train/*" denies "train", so in those two cases it checks whether anything lies under the URL.
func (s *search) statRemote(url string) (source.File, error) {
	if s.depthOf(url) > 0 {
		return s.statMember(url)
	}
	remote, name, err := s.Schemes.Open(url)
	if err != nil {
		return source.File{}, err
	}
	entry, err := remote.Stat(s.ctx, name)
	if errors.Is(err, fault.Denied) || (err == nil && entry.Size == 0) {
		if inside, err := s.listPrefix(url + "/"); len(inside) > 0 {
			return source.File{}, fs.ErrNotExist
		} else if err != nil && !errors.Is(err, fault.Denied) {
			return source.File{}, err
		}
	}
	return s.remoteFile(remote, url, entry), err
}

func (s *search) remoteFile(from storage.Remote, url string, e storage.Entry) source.File {
	f := source.File{Path: url, Format: s.formatOf(url), Size: e.Size, Modified: e.Modified.UnixNano()}
	f.SetVersion(source.VersionOf(from, e))
	return f
}

// listRemote treats the slashes in remote names as a file system would.
func (s *search) listRemote(pattern string) ([]source.File, error) {
	if err := s.Allow(pattern); err != nil {
		return nil, err
	} else if storage.IsWeb(pattern) && s.depthOf(pattern) == 0 { // it is neither a folder nor a glob
		if s.excludes(pattern) {
			return nil, nil
		}
		f, err := s.statRemote(pattern)
		return []source.File{f}, err
	}
	if _, _, name := storage.Split(pattern); name != "" || s.depthOf(pattern) > 0 {
		if f, err := s.statRemote(pattern); err == nil && !s.excludes(pattern) {
			return []source.File{f}, nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	// As on a local disk, a folder whose name has brackets is not a glob.
	base, glob := pattern+"/", ""
	listed, err := s.listPrefix(base)
	if wildcard := strings.IndexAny(pattern, wildcards); err == nil && len(listed) == 0 && wildcard >= 0 {
		base = pattern[:strings.LastIndex(pattern[:wildcard], "/")+1]
		if glob = pattern[len(base):]; !doublestar.ValidatePattern(glob) {
			return nil, doublestar.ErrBadPattern
		}
		if err := s.Allow(base); err != nil {
			return nil, err
		}
		listed, err = s.listPrefix(pattern[:wildcard])
	}
	if err != nil {
		return nil, err
	}

	var caches []string
	for _, f := range listed {
		if dir, isMarker := strings.CutSuffix(f.Path, "/"+storage.CacheMarker); isMarker && dir != pattern {
			caches = append(caches, dir+"/")
		}
	}
	return slices.DeleteFunc(slices.Clone(listed), func(f source.File) bool {
		inCache := slices.ContainsFunc(caches, func(dir string) bool { return strings.HasPrefix(f.Path, dir) })
		isFolder := strings.HasSuffix(f.Path, "/") || strings.HasSuffix(f.Path, "_$folder$")
		return inCache || isFolder || s.excludes(f.Path) || !s.globIncludes(base, glob, f.Path[len(base):])
	}), nil
}

// listPrefix returns the files whose URLs start with prefix, in order of path. It asks the
// store only if no earlier listing holds them.
func (s *search) listPrefix(prefix string) ([]source.File, error) {
	for n := len(prefix); n > 0; n-- {
		if listed, found := s.listings[prefix[:n]]; found {
			start := sort.Search(len(listed), func(i int) bool { return listed[i].Path >= prefix })
			listed = listed[start:]
			return listed[:sort.Search(len(listed), func(i int) bool { return !strings.HasPrefix(listed[i].Path, prefix) })], nil
		}
	}
	remote, name, err := s.Schemes.Open(prefix)
	if err != nil {
		return nil, err
	}
	entries, err := remote.ListPrefix(s.ctx, name)
	if err != nil {
		return nil, err
	}
	listed := make([]source.File, len(entries))
	for i, e := range entries {
		listed[i] = s.remoteFile(remote, strings.TrimSuffix(prefix, name)+e.Name, e)
	}
	slices.SortFunc(listed, func(a, b source.File) int { return strings.Compare(a.Path, b.Path) })
	s.listings[prefix] = listed
	return listed, nil
}

// accessTo returns how a file in a bucket is read, or the first file of a folder there.
func (s *search) accessTo(url string, isFile bool) (none storage.Access, _ error) {
	if !storage.IsRemote(url) || s.depthOf(url) > 0 {
		return none, nil
	}
	if !isFile {
		inside, err := s.listPrefix(strings.TrimSuffix(url, "/") + "/")
		first := slices.IndexFunc(inside, func(f source.File) bool { return f.Size > 0 }) // an empty one may mark a folder
		if first < 0 {
			return none, err
		}
		url = inside[first].Path
	}
	remote, name, err := s.Schemes.Open(url)
	if bucket, ok := remote.(storage.AccessFinder); ok && err == nil {
		return bucket.FindAccess(s.ctx, name)
	}
	return none, err
}

// globIncludes reports whether a name under base is, or lies in, something that the glob matches. An empty
// glob matches base itself.
func (s *search) globIncludes(base, glob, name string) bool {
	steps := strings.Split(name, "/")
	for n := range len(steps) + 1 {
		if (glob == "") != (n == 0) || (n > 0 && !doublestar.MatchUnvalidated(glob, strings.Join(steps[:n], "/"))) {
			continue
		}
		typed := 0
		if namesIgnored(glob) {
			typed = n
		}
		if typed < len(steps) && s.ignores(base+name, strings.Join(steps[typed:], "/"), false) {
			continue
		}
		return !slices.Contains(steps, "..") && !slices.Contains(steps, ".")
	}
	return false
}
