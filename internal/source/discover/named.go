package discover

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/named"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// onlyTables drops the images and the like that lie in a source beside its tables. Under the option "files",
// they count only if a row names them.
func (s *search) onlyTables(files []source.File, patterns []string) ([]source.File, error) {
	var folders []string
	for _, f := range files {
		if f.Format.IsTable() && len(files) > 1 {
			own, _ := s.foldersOf(f.Path) // a table that is kept reports the error later
			for _, folder := range own {
				folders = append(folders, folder.Path)
			}
		}
	}
	folders = slices.Compact(slices.Sorted(slices.Values(folders)))
	files = slices.DeleteFunc(files, func(f source.File) bool {
		isInFolder := slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(f.Path, folder+"/") })
		return f.Format.Kind == source.Media || (isInFolder && !f.Format.IsTable() && f.Path != patterns[f.Pattern])
	})
	if len(files) == 0 {
		return nil, source.Errorf(patterns[0], "it has no table whose rows could name files; give the table as the source, or leave out %s", fault.Option("files"))
	}
	return files, nil
}

// withNamed gives each table its Folders, and adds all the files in those.
func (s *search) withNamed(files []source.File) (_ []source.File, err error) {
	for i, f := range files {
		if f.Format.Kind == source.Schema {
			continue
		}
		folders, err := s.foldersOf(f.Path)
		if err != nil {
			return nil, source.Error(f.Path, err)
		}
		files[i].SetFolders(folders)
	}
	inside, err := s.listFolders(named.Folders(files))
	return append(files, inside...), err
}

// foldersOf finds the folders that the option "files" gives for a table.
func (s *search) foldersOf(table string) (folders []protocol.Folder, _ error) {
	for _, column := range slices.Sorted(maps.Keys(s.Reading.Files)) {
		for _, given := range s.Reading.Files[column] {
			folder, err := s.locateFolder(source.Parent(table), given)
			if err != nil {
				return nil, err
			}
			folders = append(folders, protocol.Folder{Column: column, Path: folder})
		}
	}
	return folders, nil
}

// locateFolder looks for a relative folder beside its table, and then where a relative source would be.
func (s *search) locateFolder(beside, given string) (string, error) {
	folder, err := absolute(given, s.Base)
	if err != nil {
		return "", fault.Errorf("the folder for %s: %w", fault.Option("files"), err)
	} else if storage.IsWeb(folder) {
		return "", fault.Invalid.Errorf("a folder on the web cannot be listed; download the files, and give their folder to %s", fault.Option("files"))
	}
	candidates := []string{folder}
	if !filepath.IsAbs(given) && !strings.Contains(given, ":/") {
		candidates = slices.Compact([]string{join(beside, given), folder})
	}
	for i, folder := range candidates {
		if storage.IsRemote(folder) && s.Schemes == nil {
			return "", fault.Invalid.Errorf("the folder %q is not on this machine, so it cannot be uploaded; let the server read the source", folder)
		} else if err := s.Allow(folder); err != nil && i == 0 {
			return "", err
		} else if err == nil && s.hasFolder(folder) {
			return folder, nil
		}
	}
	return "", fault.Invalid.Errorf("there is no folder %s; give %s the folder that holds the files", strings.Trim(strings.ReplaceAll(fmt.Sprintf("%q", candidates), `" "`, `" or "`), "[]"), fault.Option("files"))
}

// join is path.Join for a folder that may be a URL.
func join(folder, relative string) string {
	if scheme, rest, isURL := strings.Cut(folder, "://"); isURL && storage.IsRemote(folder) {
		bucket, name, _ := strings.Cut(rest, "/")
		return strings.TrimSuffix(scheme+"://"+bucket+path.Join("/", name, relative), "/")
	}
	return path.Join("/", folder, relative)
}

// hasFolder returns false for a folder that may not be read.
func (s *search) hasFolder(folder string) bool {
	if s.Allow(folder) != nil || s.enter(folder+"/") != nil {
		return false
	} else if !s.isListed(folder) {
		return isFolder(folder)
	}
	listed, _ := s.listPrefix(folder + "/")
	return len(listed) > 0
}

// listFolders returns the files that rows may name, each once. Only hidden and excluded ones are left out.
func (s *search) listFolders(folders []string) (all []source.File, _ error) {
	s.keepsAll = true
	defer func() { s.keepsAll = false }()
	seen := make(map[string]bool)
	for _, folder := range folders {
		files, err := s.list(folder)
		if err != nil {
			return nil, source.Error(folder, err)
		}
		for _, f := range files {
			f.Named, f.Format = true, s.Formats.ByNamedPath(f.Path)
			// A broken link counts as missing, which matters only if a row names it.
			if !seen[f.Path] && (!f.IsLocal() || f.Identify(f.Path, s.Formats, s.Reading) == nil) {
				seen[f.Path], all = true, append(all, f)
			}
		}
	}
	return all, nil
}

// Excluder returns a test for a path that a row names in a folder. That path may lack its extension, so
// "7.jpg" also leaves out the row that names "7".
func Excluder(globs []string) func(folder, path string) bool {
	e := newExclusions(slices.Clone(globs))
	for _, glob := range globs {
		if !strings.ContainsAny(path.Base(glob), wildcards) && path.Ext(glob) != "" {
			e.globs = append(e.globs, strings.TrimSuffix(glob, path.Ext(glob)))
		}
	}
	return e.covers
}
