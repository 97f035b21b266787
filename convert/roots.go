package convert

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
)

// Roots confines a conversion to some folders, here or in buckets, and to its Connections. The zero Roots allows nothing else.
type Roots struct{ dirs, prefixes []string }

// NewRoots allows what lies under the folders once links are followed.
// A relative source is taken from the first that is on this machine.
func NewRoots(folders []string) (*Roots, error) {
	r := &Roots{}
	for _, folder := range folders {
		if discover.IsDatabase(folder) {
			return nil, fault.Invalid.Errorf("source root %q is a database; give it a name, with --connection NAME=URL", discover.Redact(folder))
		}
		dir, err := discover.Locate(folder)
		if err != nil {
			return nil, fmt.Errorf("source root %q: %w", discover.Redact(folder), err)
		}
		if discover.IsObject(dir) {
			r.prefixes = append(r.prefixes, dir+"/")
			continue
		}
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return nil, fault.Invalid.Errorf("source root %q is not a folder", folder)
		}
		r.dirs = append(r.dirs, discover.FollowLinks(dir))
	}
	return r, nil
}

// Holds reports whether a file on this machine could be converted.
func (r *Roots) Holds(path string) bool {
	path, err := filepath.Abs(path)
	return err == nil && r.allow(path) == nil
}

func (r *Roots) absolute(sources []string) ([]string, error) {
	if r == nil || len(r.dirs) == 0 {
		return discover.Absolute(sources, "")
	}
	return discover.Absolute(sources, r.dirs[0])
}

// allow gives the same answer whether or not a forbidden path exists.
func (r *Roots) allow(path string) error {
	if r == nil {
		return nil
	}
	if discover.IsDatabase(path) { // its settings may name any host, and this machine's files
		return fault.Denied.Errorf("this server connects to no URL that a caller gives; start it with --connection NAME=URL, and ask for the source sql:NAME")
	}
	if discover.IsObject(path) {
		if slices.ContainsFunc(r.prefixes, func(prefix string) bool { return strings.HasPrefix(path+"/", prefix) }) {
			return nil
		}
		return fault.Denied.Errorf("%q is under no --source-root of this server; start it with one such as s3://BUCKET/PREFIX", path)
	}
	if len(r.dirs) == 0 {
		return fault.Denied.Errorf("this server reads no files; start it with --source-root, or send them with --upload")
	}
	target := discover.FollowLinks(path)
	if !slices.ContainsFunc(r.dirs, func(dir string) bool { return discover.Within(dir, target) }) {
		return fault.Denied.Errorf("%q leads outside every --source-root of this server; move it under one, or send it with --upload", path)
	}
	return nil
}
