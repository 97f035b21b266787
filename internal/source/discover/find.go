// Package discover expands a source's paths, URLs and globs into its live files, and works out their
// formats, splits and classes.
package discover

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/archive"
	"github.com/flightsrv/flightsrv/internal/source/tablelog"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// Options configure Find. Only Formats and Archives are required.
type Options struct {
	Formats  source.Formats
	Reading  protocol.Reading
	Schemes  storage.Registry // if nil, a remote source is refused
	Archives *archive.Set     // opens zips and tars, and must stay open while their members are read
	Base     string           // where a relative folder of the option "files" may start; if empty, the working folder

	Allow func(path string) error // called before a path is looked at
	Skip  func(dir string) bool   // true for a folder that is never entered
	Warn  func(fault.Text)
}

// search is one run of Find.
type search struct {
	Options
	ctx          context.Context
	warned       map[string]bool
	excluded     *exclusions
	listings     map[string][]source.File // of remote files, by prefix, in order of path
	entries      map[string][]string      // the sorted names in a folder
	labelFolders map[string]string        // of YOLO, by the folder of images
	targets      map[string]string        // where the paths of local tables lead, if they follow links
	mounted      map[string]bool          // the archives whose members are in the listings
	pattern      string                   // the one that is being expanded
	keepsAll     bool                     // files that rows may name are being listed, so only hidden ones are ignored
}

func newSearch(ctx context.Context, o Options) *search {
	if o.Allow == nil {
		o.Allow = func(string) error { return nil }
	}
	return &search{Options: o, ctx: ctx, mounted: make(map[string]bool),
		warned: make(map[string]bool), excluded: newExclusions(o.Reading.Exclude),
		listings: make(map[string][]source.File), entries: make(map[string][]string), labelFolders: make(map[string]string), targets: make(map[string]string)}
}

func (s *search) logsOf(patterns []string) *tablelog.Reader {
	return &tablelog.Reader{Names: s.namesIn, Read: s.readLog, Access: s.accessTo, Version: string(s.Reading.Version),
		IsMissing: func(path string) bool { return s.wouldFind(patterns, path) && !s.exists(path) }}
}

func (s *search) formatOf(path string) *source.Format { return s.Formats.ByPath(path, s.Reading) }

func (s *search) excludes(path string) bool { return s.excluded.covers(s.pattern, path) }

func (s *search) warn(format string, args ...any) {
	if message := fault.Textf(format, args...); s.Warn != nil && !s.warned[message.String()] {
		s.warned[message.String()] = true
		s.Warn(message)
	}
}

// Find returns the files that absolute patterns stand for: in the patterns' order, and within a
// pattern in bytewise order of path. A file that is reached twice counts once.
func Find(ctx context.Context, patterns []string, o Options) (none source.Listing, _ error) {
	if err := CheckExclusions(o.Reading.Exclude); err != nil {
		return none, err
	}
	s := newSearch(ctx, o)
	logs := s.logsOf(patterns)
	files, err := s.listAll(patterns, logs)
	if err != nil {
		return none, err
	}
	if err := CheckUnversioned(patterns[0], o.Reading); err != nil {
		_, inTable := logs.StaleIn(files[0].Path, files[0].Format) // the version may be meant for a table around the source
		return none, cmp.Or(source.Error(patterns[0], inTable), err)
	}
	if annotated, err := s.findAnnotated(files, patterns); annotated != nil || err != nil {
		return source.Listing{Files: annotated}, err
	}
	if len(o.Reading.Files) > 0 {
		if files, err = s.onlyTables(files, patterns); err != nil {
			return none, err
		}
	}
	if files, err = s.keepLive(s.withoutRepeats(files), patterns, logs); err != nil {
		return none, err
	}
	found, err := s.arrange(files, patterns, logs)
	if err == nil {
		err = s.checkShards(found.Files, patterns)
	}
	if err == nil {
		err = s.checkSiblings(found, patterns)
	}
	if err == nil {
		found.Files, err = s.withSchemas(found.Files)
	}
	if err == nil {
		err = s.identify(found.Files)
	}
	if err == nil {
		err = s.checkPlainText(found.Files)
	}
	if err == nil && len(o.Reading.Files) > 0 { // an exclusion may then be meant for a missing file
		found.Files, err = s.withNamed(found.Files)
	} else if err == nil {
		s.excluded.warnOfUnused(s.warn)
	}
	return found, err
}

// CheckUnversioned fails if a version or a configuration is asked of a source that has none.
func CheckUnversioned(path string, r protocol.Reading) error {
	switch {
	case r.Version != "":
		return source.Errorf(path, "it has no versions, so %s does not apply; leave that out", fault.Option("version"))
	case r.Config != "":
		return source.Errorf(path, "only a dataset on the Hub has configurations, so %s does not apply; leave that out", fault.Option("config"))
	}
	return nil
}

// identify looks at the bytes of the local files.
func (s *search) identify(files []source.File) (err error) {
	for i := 0; err == nil && i < len(files); i++ {
		if f := &files[i]; f.IsLocal() {
			err = f.Identify(f.Path, s.Formats, s.Reading)
		}
	}
	return err
}

// listAll returns the files of all the patterns. It opens only the archives.
func (s *search) listAll(patterns []string, logs *tablelog.Reader) (all []source.File, err error) {
	listed, hasExcluded := make([][]source.File, len(patterns)), make([]bool, len(patterns))
	for i, pattern := range patterns {
		if storage.IsRemote(pattern) && s.Schemes == nil {
			return nil, source.Errorf(storage.Redact(pattern), "it is not on this machine, so it cannot be uploaded; let the server read it")
		}
		before := s.excluded.count
		s.pattern = pattern
		if listed[i], err = s.listThrough(pattern); err != nil {
			return nil, source.Error(pattern, err)
		}
		hasExcluded[i] = s.excluded.count > before
	}
	var archives []source.File // of all the patterns, since a shell makes each shard a pattern
	for _, files := range listed {
		archives = append(archives, chosen(files, s.isArchive)...)
	}
	keepsTars, err := s.areShards(archives)
	if err != nil {
		return nil, err
	}
	for i, pattern := range patterns {
		before := s.excluded.count
		s.pattern = pattern
		files, err := s.unpacked(listed[i], keepsTars)
		if err != nil {
			return nil, source.Error(pattern, err)
		}
		if isFile := len(files) == 1 && files[0].Path == pattern; !s.excludes(pattern) {
			if err := logs.RefuseTable(pattern, isFile, len(patterns) == 1); err != nil {
				return nil, err
			}
		}
		if len(files) == 0 && !hasExcluded[i] && s.excluded.count == before {
			return nil, s.emptyError(pattern)
		} else if len(files) == 0 && !s.excludes(pattern) { // a source that is itself excluded may come from a shell's glob
			s.warn("all of the source %q is excluded", pattern)
		}
		for n := range files {
			files[n].Pattern = int32(i)
		}
		listed[i] = files
	}
	if all = listed[0]; len(listed) > 1 {
		all = slices.Concat(listed...)
	}
	if len(all) == 0 {
		return nil, fault.Invalid.Errorf("every source is excluded; give %s a narrower glob", fault.Option("exclude"))
	}
	return all, s.checkNotUnpacked(all)
}

// chosen returns a copy of a few of the files.
func chosen(files []source.File, isWanted func(source.File) bool) (wanted []source.File) {
	for _, f := range files {
		if isWanted(f) {
			wanted = append(wanted, f)
		}
	}
	return wanted
}

func (s *search) list(pattern string) ([]source.File, error) {
	s.pattern = pattern
	files, err := s.listThrough(pattern)
	if err != nil {
		return nil, err
	}
	return s.withMembers(files)
}

// listOuter is list, but opens no archive.
func (s *search) listOuter(pattern string) (files []source.File, _ error) {
	if s.isListed(pattern) {
		return s.listRemote(pattern)
	}
	paths, err := s.expand(pattern)
	slices.Sort(paths)
	files = slices.Grow(files, len(paths))
	for _, path := range slices.Compact(paths) { // ** matches both a folder and its files
		files = append(files, source.File{Path: path, Format: s.formatOf(path)})
	}
	return files, err
}

// withoutRepeats keeps the first of several paths to one file. Like the other steps, it works in place, since there may be millions.
//
// Links that share a target outside the source are separate files, because Hugging Face's cache links
// equal shards to one blob. Links to a sample are separate too, because it may belong to two classes.
func (s *search) withoutRepeats(files []source.File) (kept []source.File) {
	entries, folders := make([]string, len(files)), make(map[string]string)
	isTaken := make(map[string]bool, len(files)) // it has every entry
	for i, f := range files {
		if entries[i] = f.Path; f.IsLocal() {
			folder, name := filepath.Dir(f.Path), filepath.Base(f.Path)
			if folders[folder] == "" {
				folders[folder] = source.FollowLinks(folder)
			}
			if folders[folder] != folder {
				entries[i] = filepath.Join(folders[folder], name)
			}
		}
		isTaken[entries[i]] = false
	}
	kept = files[:0]
	for i, f := range files {
		identity := entries[i]
		if f.IsLocal() && !f.Format.IsSample(s.Reading) {
			target := identity
			if _, err := os.Readlink(identity); err == nil {
				target = source.FollowLinks(identity)
			}
			if target != f.Path {
				s.targets[f.Path] = target
			}
			if _, isEntry := isTaken[target]; isEntry {
				identity = target
			}
		}
		if isTaken[identity] {
			s.warn("%q is named twice, and is read once", f.Path)
			continue
		}
		isTaken[identity], kept = true, append(kept, f)
	}
	return kept
}

// keepLive leaves out the files that a table's log marks as stale, even if they are reached through a link.
func (s *search) keepLive(files []source.File, patterns []string, logs *tablelog.Reader) (live []source.File, _ error) {
	var firstStale error
	live = files[:0]
	for _, f := range files {
		log, err := logs.StaleIn(f.Path, f.Format)
		if target := cmp.Or(s.targets[f.Path], f.Path); err == nil && log == "" && target != f.Path {
			log, err = logs.StaleIn(target, s.formatOf(target))
		}
		switch {
		case err != nil:
			return nil, source.Error(patterns[f.Pattern], err)
		case log == "":
			live = append(live, f)
		case firstStale == nil:
			firstStale = source.Errorf(f.Path, "%s does not list it as live; convert that folder, or copy the file out of it", log)
		}
	}
	if len(live) == 0 {
		return nil, firstStale
	}
	return slices.DeleteFunc(live, func(f source.File) bool { return logs.IsLog(f.Path) }), nil
}

// withSchemas adds each table's SchemaFile, if it exists and may be read.
func (s *search) withSchemas(files []source.File) ([]source.File, error) {
	seen := make(map[string]bool)
	for _, f := range files {
		if s.formatOf(f.Path).Kind == source.Schema {
			seen[f.Path] = true
		}
	}
	for _, f := range files {
		path := source.TableFolder(f.Path) + "/" + f.Format.SchemaFile
		if f.Format.SchemaFile == "" || seen[path] {
			continue
		}
		seen[path] = true
		if schema, err := s.stat(path); err == nil {
			files = append(files, schema)
		} else if !errors.Is(err, fs.ErrNotExist) && !fault.IsDenied(err) {
			return nil, source.Error(path, err)
		}
	}
	return files, nil
}

// wouldFind reports whether a folder or a glob among the patterns would have found a file, if it existed.
func (s *search) wouldFind(patterns []string, path string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		globReaches := strings.ContainsAny(pattern, wildcards) && doublestar.MatchUnvalidated(pattern+"/**", path)
		return (strings.HasPrefix(path, pattern+"/") || globReaches) && !s.excluded.covers(pattern, path)
	})
}
