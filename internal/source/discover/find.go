package discover

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/source"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// CacheMarker is the file by which a folder is known to be a cache, and so no part of a source.
const CacheMarker = "flightsrv.json"

// Options steer Find.
type Options = Finder

// Find returns the files that absolute patterns stand for.
func Find(_ context.Context, patterns []string, o Options) (Source, error) { return o.Find(patterns) }

// Finder expands files, folders and globs. Any of its functions may be nil.
type Finder struct {
	Allow func(path string) error // asked before a path is looked at
	Skip  func(dir string) bool   // true for a folder that is never entered
	Warn  func(fault.Text)

	Formats source.Formats
	Reading protocol.Reading
	Buckets Buckets // if nil, an s3:// source is refused
}

// Source is the files of a conversion, in row order.
type Source struct {
	Files   []File
	Classes []string // the sorted names of the class folders, in all splits
}

// search is one run of a Finder.
type search struct {
	Finder
	warned      map[string]bool
	excluded    *exclusions
	listings    map[string][]File // of buckets, by prefix, in order of path
	savedSplits map[string]bool   // the folders of saved DatasetDicts
	source      string            // the pattern that is being expanded
}

func (f Finder) start() *search {
	return &search{Finder: f, warned: make(map[string]bool), listings: make(map[string][]File), savedSplits: make(map[string]bool),
		excluded: &exclusions{globs: f.Reading.Exclude, used: make(map[string]bool)}}
}

func (s *search) allow(path string) error {
	if s.Allow == nil {
		return nil
	}
	return s.Allow(path)
}

func (s *search) excludes(path string) bool { return s.excluded.covers(s.source, path) }

func (s *search) warn(format string, args ...any) {
	if message := fault.Textf(format, args...); s.Warn != nil && !s.warned[message.String()] {
		s.warned[message.String()] = true
		s.Warn(message)
	}
}

// Find returns the files that absolute patterns stand for: in the patterns' order, and within a
// pattern in bytewise order of path. A file that is reached twice counts once.
func (f Finder) Find(patterns []string) (none Source, _ error) {
	if err := CheckExclusions(f.Reading.Exclude); err != nil {
		return none, err
	}
	s := f.start()
	found, err := s.listAll(patterns)
	if err != nil {
		return none, err
	}
	source, err := s.arrange(found, patterns)
	if err == nil {
		err = s.checkShards(source.Files, patterns)
	}
	if err == nil {
		s.excluded.report(f.Warn)
		err = f.checkSiblings(source, patterns)
	}
	for i := 0; err == nil && i < len(source.Files); i++ {
		if file := &source.Files[i]; !IsObject(file.Path) {
			err = file.Describe(file.Path, f.Reading)
		}
	}
	if err == nil {
		source.Files, err = s.withSchemas(source.Files)
	}
	return source, err
}

// listAll returns the live files of all the patterns. It opens none of them.
func (s *search) listAll(patterns []string) (all []File, _ error) {
	for i, pattern := range patterns {
		before := s.excluded.covered
		found, err := s.list(pattern)
		if err != nil {
			return nil, Blame(pattern, err)
		}
		if len(found) == 0 && s.excluded.covered == before {
			return nil, fault.NotFound.Errorf("source %q holds no data file", pattern)
		} else if len(found) == 0 && !s.excludes(pattern) { // or else a shell has expanded a glob
			s.warn("all of the source %q is excluded", pattern)
		}
		for _, file := range found {
			file.pattern = i
			all = append(all, file)
		}
	}
	if len(all) == 0 {
		return nil, fault.Invalid.Errorf("every source is excluded; give --exclude a narrower glob")
	}
	return s.keepLive(s.withoutRepeats(all), patterns)
}

func (s *search) list(pattern string) ([]File, error) {
	if s.source = pattern; IsObject(pattern) {
		return s.listObjects(pattern)
	}
	paths, err := s.expand(pattern)
	slices.Sort(paths)
	paths = slices.Compact(paths) // ** matches both a folder and its files
	found := make([]File, len(paths))
	for i, path := range paths {
		found[i].Path = path
	}
	return found, err
}

// withoutRepeats keeps the first of several paths to one file.
//
// Links that share a target outside the source are separate files: Hugging Face's cache links equal
// shards to one blob. So are links to an image, which may belong to two classes.
func (s *search) withoutRepeats(found []File) (kept []File) {
	entries, folders := make([]string, len(found)), make(map[string]string)
	isEntry := make(map[string]bool)
	for i, f := range found {
		if entries[i] = f.Path; !IsObject(f.Path) {
			folder, name := filepath.Dir(f.Path), filepath.Base(f.Path)
			if folders[folder] == "" {
				folders[folder] = FollowLinks(folder)
			}
			entries[i] = filepath.Join(folders[folder], name)
		}
		isEntry[entries[i]] = true
	}
	seen := make(map[string]bool)
	for i, f := range found {
		identity := entries[i]
		if !IsObject(f.Path) && !s.isSample(f.Path) {
			if f.target = FollowLinks(identity); isEntry[f.target] {
				identity = f.target
			}
		}
		if seen[identity] {
			s.warn("%q is named twice, and is read once", f.Path)
			continue
		}
		seen[identity], kept = true, append(kept, f)
	}
	return kept
}

const schemaFile = "_common_metadata"

// withSchemas adds the file in which Petastorm says what the cells of its Parquet files hold.
func (s *search) withSchemas(found []File) ([]File, error) {
	seen := make(map[string]bool)
	for _, file := range found {
		seen[file.Path] = true
	}
	for _, file := range found {
		path := Table(file.Path) + "/" + schemaFile
		if NamedFormat(file.Path) != Parquet || seen[path] {
			continue
		}
		seen[path] = true
		schema, err := s.stat(path)
		if errors.Is(err, fs.ErrNotExist) || fault.IsDenied(err) {
			continue
		} else if err != nil {
			return nil, Blame(path, err)
		}
		found = append(found, schema)
	}
	return found, nil
}

func (s *search) stat(path string) (File, error) {
	file := File{Path: path}
	if err := s.allow(path); err != nil {
		return file, err
	}
	if !IsObject(path) {
		if _, err := os.Stat(path); err != nil {
			return file, err
		}
		err := file.Describe(path, s.Reading)
		return file, err
	}
	object, err := s.Buckets.Stat(path)
	if err != nil {
		return file, err
	} else if object == nil {
		return file, fs.ErrNotExist
	}
	return *object, nil
}

// wants reports whether a folder or a glob among the patterns would have found a file, if it existed.
func (s *search) wants(patterns []string, path string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return (strings.HasPrefix(path, pattern+"/") || globReaches(pattern, path)) && !s.excluded.covers(pattern, path)
	})
}
