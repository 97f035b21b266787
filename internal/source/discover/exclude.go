package discover

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// exclusions leaves out the files and folders that the user's globs match.
type exclusions struct {
	globs   []string
	used    map[string]bool
	covered int // how often anything has been left out
}

// CheckExclusions fails unless each of the globs is well formed.
func CheckExclusions(globs []string) error {
	for _, glob := range globs {
		if glob == "" || !doublestar.ValidatePattern(glob) {
			return fault.Invalid.Errorf("%.200q is not a glob; give --exclude one such as *.txt or train/broken", glob)
		}
	}
	return nil
}

// LeftOut reports whether --split or --exclude leaves out a file that a metadata table names.
// steps is the file's path from the table's folder.
func LeftOut(r protocol.Reading, sources []string, path, steps string) bool {
	if PicksSplit(r.Split) && r.Split != protocol.AllSplits {
		names := strings.Split(steps, "/")
		if split := cmp.Or(byFolder(path, names).name, byFileName(path, names).name); split != "" && !SameSplit(split, string(r.Split)) {
			return true
		}
	}
	e := exclusions{globs: r.Exclude, used: make(map[string]bool)}
	return slices.ContainsFunc(sources, func(source string) bool { return e.covers(source, path) })
}

// covers reports whether to leave out a path that was found for a source.
func (e *exclusions) covers(source, path string) (covered bool) {
	if len(e.globs) == 0 {
		return false
	}
	spelled, steps, n := strings.Split(source, "/"), strings.Split(path, "/"), 0
	for n < min(len(spelled), len(steps)-1) && spelled[n] == steps[n] {
		n++
	}
	for _, glob := range e.globs {
		if matches(glob, steps[:n], steps[n:]) {
			covered, e.used[glob] = true, true
			e.covered++
		}
	}
	return covered
}

// matches takes the folders that a source spells out, and the steps from there. Wildcards match only the
// latter, at any depth. But a glob may begin with the last of those folders, as they are written.
func matches(glob string, spelled, inside []string) bool {
	within := func(glob string) bool {
		for n := range inside {
			if doublestar.MatchUnvalidated(glob, strings.Join(inside[:n+1], "/")) {
				return true
			}
		}
		return false
	}
	steps := strings.Split(strings.TrimSuffix(glob, "/"), "/")
	for len(steps) > 1 && (steps[0] == "." || steps[0] == "..") {
		steps = steps[1:]
	}
	for n := 1; n <= min(len(steps), len(spelled)); n++ {
		if slices.Equal(steps[:n], spelled[len(spelled)-n:]) && (n == len(steps) || within(strings.Join(steps[n:], "/"))) {
			return true
		}
	}
	return steps[0] != "" && within("**/"+strings.Join(steps, "/"))
}

// report warns of a glob that has left nothing out, since it may be misspelt.
func (e *exclusions) report(warn func(fault.Text)) {
	for _, glob := range e.globs {
		if !e.used[glob] && warn != nil {
			warn(fault.Textf("%q is to be excluded, but matches no file within the source", glob))
		}
	}
}
