package discover

import (
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// An archive counts as a folder at its own path. Once it is mounted, its members are in the listings, as the files
// of a bucket are, and the same code finds them.

const maxNesting = 3 // of archives in archives, since one can hold itself

// isListed reports whether a path is known from a listing, and not from this machine's file system.
func (s *search) isListed(path string) bool { return storage.IsRemote(path) || s.depthOf(path) > 0 }

// depthOf counts the mounted archives that a path is, or lies in.
func (s *search) depthOf(path string) (depth int) {
	for ; len(s.mounted) > 0 && path != ""; path = source.Parent(path) {
		if s.mounted[path] {
			depth++
		}
	}
	return depth
}

func (s *search) mount(f source.File) error {
	if s.depthOf(f.Path) >= maxNesting {
		return source.Errorf(f.Path, "it lies in %d other archives; unpack the outer ones, or leave it out with %s", maxNesting, fault.Option("exclude"))
	}
	members, err := s.Archives.Members(s.ctx, f)
	if err != nil {
		return source.Error(f.Path, err)
	}
	members = slices.Clone(members)
	for i, m := range members {
		members[i].Format = s.formatOf(m.Path)
	}
	slices.SortFunc(members, func(a, b source.File) int { return strings.Compare(a.Path, b.Path) })
	s.mounted[f.Path], s.listings[f.Path+"/"] = true, members
	return nil
}

// archiveEnds returns the end of each folder of a path that is named like an archive, and is not mounted.
func (s *search) archiveEnds(path string) (ends []int) {
	for at := range len(path) {
		if path[at] != '/' || s.mounted[path[:at]] {
			continue
		} else if _, isArchive := source.CutArchive(path[:at]); isArchive {
			ends = append(ends, at)
		}
	}
	return ends
}

// enter mounts the archives that a path leads through, as data.zip/train.csv does.
func (s *search) enter(path string) error {
	for _, end := range s.archiveEnds(path) {
		// It may be a folder or a glob instead. Other errors come up again when the path is listed.
		if f, err := s.stat(path[:end]); err == nil && (s.isListed(f.Path) || !isFolder(f.Path)) {
			if err := s.mount(f); err != nil {
				return err
			}
		}
	}
	return nil
}

// listThrough is listOuter for a pattern that may lead through archives, also by a glob such as *.zip/train.csv.
func (s *search) listThrough(pattern string) (files []source.File, _ error) {
	if err := s.enter(pattern); err != nil {
		return nil, err
	}
	ends := s.archiveEnds(pattern)
	if ends == nil || storage.IsWeb(pattern) || !strings.ContainsAny(pattern[:ends[0]], wildcards) {
		return s.listOuter(pattern)
	}
	glob, inside := pattern[:ends[0]], pattern[ends[0]:]
	archives, err := s.listOuter(glob)
	if err != nil {
		return nil, err
	}
	archives = slices.DeleteFunc(archives, func(f source.File) bool { return !doublestar.MatchUnvalidated(path.Base(glob), path.Base(f.Path)) })
	if len(archives) == 0 {
		return s.listOuter(pattern)
	}
	for _, f := range archives {
		var members []source.File
		if err = s.mount(f); err == nil {
			members, err = s.listThrough(f.Path + inside)
		}
		if err != nil {
			return nil, err
		}
		files = append(files, members...)
	}
	return files, nil
}

// statMember is statRemote for a path in a mounted archive.
func (s *search) statMember(path string) (source.File, error) {
	if !s.mounted[path] {
		if listed, _ := s.listPrefix(path); len(listed) > 0 && listed[0].Path == path { // the listing is in memory
			return listed[0], nil
		}
	}
	return source.File{}, fs.ErrNotExist
}

// open reads a file that tells what the source's files are.
func (s *search) open(f source.File) (io.ReadCloser, error) {
	if f.Member() != nil {
		return s.Archives.Inspect(s.ctx, f), nil
	} else if info, err := os.Stat(f.Path); f.IsLocal() && err == nil && !info.Mode().IsRegular() { // opening a pipe would block
		return nil, source.ErrIrregular
	}
	return f.Open(s.ctx, s.Schemes)
}

// withMembers puts the members of each archive in its place, unless it is a WebDataset.
func (s *search) withMembers(files []source.File) ([]source.File, error) {
	keepsTars, err := s.areShards(files)
	if err != nil {
		return nil, err
	}
	return s.unpacked(files, keepsTars)
}

func (s *search) unpacked(files []source.File, keepsTars bool) (all []source.File, _ error) {
	if !slices.ContainsFunc(files, s.isArchive) {
		return files, nil
	}
	for _, f := range files {
		if !s.isArchive(f) || (keepsTars && !source.IsZip(f.Path)) {
			all = append(all, f)
			continue
		}
		if err := s.mount(f); err != nil {
			return nil, err
		}
		members, err := s.listRemote(f.Path)
		if err == nil {
			members, err = s.withMembers(members)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, members...)
	}
	return all, nil
}

// isArchive is false for one in a folder that the option "files" gives, since that may be a row's cell.
func (s *search) isArchive(f source.File) bool {
	if _, isNamedSo := source.CutArchive(f.Path); !isNamedSo || s.keepsAll {
		return false
	}
	for _, folders := range s.Reading.Files {
		if f.Path != s.pattern && slices.ContainsFunc(folders, func(folder string) bool { return strings.Contains(f.Path, "/"+path.Base(folder)+"/") }) {
			return false
		}
	}
	return true
}

// emptyError is for a source without files. A path into an archive often lacks the folder that holds all of it.
func (s *search) emptyError(pattern string) error {
	for archive := range s.mounted {
		if name, isInside := strings.CutPrefix(pattern, archive); isInside && name != "" {
			for _, m := range s.listings[archive+"/"] {
				if at := strings.Index(m.Path[len(archive):]+"/", name+"/"); at > 0 {
					return fault.NotFound.Errorf("source %q holds no data file; did you mean %q?", pattern, m.Path[:len(archive)+at]+name)
				}
			}
		}
	}
	return fault.NotFound.Errorf("source %q holds no data file", pattern)
}

// checkNotUnpacked fails if a source has both an archive and the files that it unpacks to, since their rows would repeat.
func (s *search) checkNotUnpacked(files []source.File) error {
	if len(s.mounted) == 0 {
		return nil
	}
	isFound := make(map[string]bool, len(files))
	for _, f := range files {
		isFound[f.Path] = true
	}
	for _, f := range files {
		if f.Member() == nil {
			continue
		}
		archive := source.Parent(f.Path)
		for archive != "" && !s.mounted[archive] {
			archive = source.Parent(archive)
		}
		stem, _ := source.CutArchive(archive)
		for _, folder := range []string{source.Parent(archive), stem} {
			if twin := folder + f.Path[len(archive):]; isFound[twin] {
				return source.Errorf(archive, "it seems to be unpacked already, as %q, so rows would repeat; leave it out with %s", twin, fault.Option("exclude", path.Base(archive)))
			}
		}
	}
	return nil
}
