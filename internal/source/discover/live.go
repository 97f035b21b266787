package discover

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// tableLog is a way in which a folder records which of the files under it hold live rows.
type tableLog struct {
	name   string                 // as errors give it
	covers func(path string) bool // whether it may have a say about a file
	nested bool                   // it speaks for subfolders too

	// read returns nil if the folder has no such log.
	read func(s *search, folder string) (*liveFiles, error)
}

// liveFiles is what a log says, in paths relative to its folder.
type liveFiles struct {
	listed map[string]bool        // these must exist
	alsoIn func(path string) bool // if not nil, true for other files that are live
}

func (l *liveFiles) has(path string) bool {
	return l.listed[path] || (l.alsoIn != nil && l.alsoIn(path))
}

// keepLive leaves out the files that a table's log calls stale, by whatever path they were reached.
func (s *search) keepLive(found []File, patterns []string) (live []File, _ error) {
	logs := logReader{search: s, patterns: patterns, known: make(map[logPlace]*liveFiles)}
	var firstStale error
	for _, f := range found {
		staleIn, err := logs.staleIn(f.Path)
		if err == nil && staleIn == "" && f.target != "" && f.target != f.Path {
			staleIn, err = logs.staleIn(f.target)
		}
		switch {
		case err != nil:
			return nil, Blame(patterns[f.pattern], err)
		case staleIn == "":
			live = append(live, f)
		case firstStale == nil:
			firstStale = Blame(f.Path, fmt.Errorf("%s does not list it as live; convert that folder, or copy the file out of it", staleIn))
		}
	}
	if len(live) == 0 {
		return nil, firstStale
	}
	// The log of a saved dataset has the name of a JSON source.
	return slices.DeleteFunc(live, func(f File) bool {
		return filepath.Base(f.Path) == savedState && logs.known[logPlace{savedStateLog, Parent(f.Path)}] != nil
	}), nil
}

type logPlace struct{ log, folder string }

// logReader reads each log once.
type logReader struct {
	*search
	patterns []string
	known    map[logPlace]*liveFiles
}

// staleIn names the log that calls a file stale, or returns "".
func (r logReader) staleIn(path string) (string, error) {
	for _, log := range tableLogs {
		if !log.covers(path) {
			continue
		}
		for folder := Parent(path); folder != "" && folder+"/" != objectScheme; folder = Parent(folder) {
			live, err := r.liveIn(log, folder)
			if err != nil {
				return "", err
			}
			if live != nil && !live.has(path[len(folder)+1:]) {
				return fmt.Sprintf("%s in %q", log.name, folder), nil
			}
			if live != nil || !log.nested {
				break
			}
		}
	}
	return "", nil
}

func (r logReader) liveIn(log tableLog, folder string) (*liveFiles, error) {
	live, known := r.known[logPlace{log.name, folder}]
	if known {
		return live, nil
	}
	live, err := log.read(r.search, folder)
	if r.known[logPlace{log.name, folder}] = live; err != nil || live == nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(live.listed)) {
		if path := folder + "/" + name; r.wants(r.patterns, path) && !r.exists(path) {
			return nil, fmt.Errorf("%s lists %q, which is missing; restore it, or do without its rows with --exclude", log.name, path)
		}
	}
	return live, nil
}

// exists returns false on an error too.
func (s *search) exists(path string) bool {
	if !IsObject(path) {
		_, err := os.Stat(path)
		return err == nil
	}
	listed, _ := s.objectsWith(path)
	return len(listed) > 0 && listed[0].Path == path
}

// namesIn returns the names in a folder that start with a prefix. A bucket's policy may allow a
// source and hide what lies around it, so there a refusal counts as no names.
func (s *search) namesIn(folder, prefix string) (names []string, _ error) {
	if !IsObject(folder) {
		entries, err := os.ReadDir(folder)
		if errors.Is(err, fs.ErrNotExist) || IsBadPath(err) {
			return nil, nil
		}
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), prefix) {
				names = append(names, entry.Name())
			}
		}
		return names, err
	}
	listed, err := s.objectsWith(folder + "/" + prefix)
	if errors.Is(err, fault.Denied) {
		return nil, nil
	}
	for _, o := range listed {
		name, _, _ := strings.Cut(o.Path[len(folder)+1:], "/")
		names = append(names, name)
	}
	return slices.Compact(names), err
}

// readLog returns the bytes of a log's file, or nil if there is none.
func (s *search) readLog(path string) (data []byte, err error) {
	if !IsObject(path) {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		} else if err = cmp.Or(err, s.allow(path)); err != nil {
			return nil, err
		}
		return os.ReadFile(path)
	}
	listed, err := s.objectsWith(path)
	if errors.Is(err, fault.Denied) || (err == nil && (len(listed) == 0 || listed[0].Path != path)) {
		return nil, nil
	} else if err = cmp.Or(err, s.allow(path)); err != nil {
		return nil, err
	}
	return s.Buckets.Read(listed[0])
}
