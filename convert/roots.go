package convert

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/files"
)

// Roots confines a conversion to some folders. The zero Roots allows nothing.
type Roots struct{ dirs []string }

// NewRoots allows what lies under the folders once links are followed.
// A relative source is taken from the first of them.
func NewRoots(folders []string) (*Roots, error) {
	r := &Roots{}
	for _, folder := range folders {
		dir, err := files.LocalPath(folder)
		if err != nil {
			return nil, fmt.Errorf("source root %q: %w", folder, err)
		}
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return nil, fault.Invalid.Errorf("source root %q is not a folder", folder)
		}
		r.dirs = append(r.dirs, followLinks(dir))
	}
	return r, nil
}

func (r *Roots) absolute(sources []string) ([]string, error) {
	if r == nil || len(r.dirs) == 0 {
		return files.Absolute(sources, "")
	}
	return files.Absolute(sources, r.dirs[0])
}

// allow gives the same answer whether or not a forbidden path exists.
func (r *Roots) allow(path string) error {
	if r == nil {
		return nil
	}
	if len(r.dirs) == 0 {
		return fault.Denied.Errorf("this server reads no files; start it with --source-root, or send them with --upload")
	}
	target := followLinks(path)
	if !slices.ContainsFunc(r.dirs, func(dir string) bool { return files.Within(dir, target) }) {
		return fault.Denied.Errorf("%q leads outside every --source-root of this server; move it under one, or send it with --upload", path)
	}
	return nil
}

// followLinks resolves as much of an absolute path as exists.
func followLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(followLinks(parent), filepath.Base(path))
	}
	return path
}
