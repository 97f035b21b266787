package discover

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/protocol"
)

// exclusions leaves out the files and folders that the user's globs match.
type exclusions struct {
	globs []string
	used  map[string]bool
	count int // of the matches so far
}

func newExclusions(globs []string) *exclusions {
	return &exclusions{globs: globs, used: make(map[string]bool)}
}

// CheckExclusions fails unless each of the globs is well formed.
func CheckExclusions(globs []string) error {
	for _, glob := range globs {
		if glob == "" || !doublestar.ValidatePattern(glob) {
			return fault.Invalid.Errorf("%.200q is not a glob; give %s one such as *.txt or train/broken", glob, fault.Option("exclude"))
		}
	}
	return nil
}

// LeftOut reports whether the options "split" and "exclude" leave out a file that a metadata table names.
// relative is the file's path from the table's folder.
func LeftOut(r protocol.Reading, patterns []string, path, relative string) bool {
	e := newExclusions(r.Exclude)
	return splits.IsInOther(relative, r.Split) || slices.ContainsFunc(patterns, func(pattern string) bool { return e.covers(pattern, path) })
}

// covers reports whether to leave out a path that was found for a pattern.
func (e *exclusions) covers(pattern, path string) (covered bool) {
	if len(e.globs) == 0 {
		return false
	}
	typed, steps, n := strings.Split(pattern, "/"), strings.Split(path, "/"), 0
	for n < min(len(typed), len(steps)-1) && typed[n] == steps[n] {
		n++
	}
	for _, glob := range e.globs {
		if matches(glob, steps[:n], steps[n:]) {
			covered, e.used[glob] = true, true
			e.count++
		}
	}
	return covered
}

// matches tests a path that is given in two pieces: the folders that the user typed as the source, and the steps
// inside them. Wildcards match only inside, at any depth. A glob may also begin with the last typed folders, literally.
func matches(glob string, typed, inside []string) bool {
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
	for n := 1; n <= min(len(steps), len(typed)); n++ {
		if slices.Equal(steps[:n], typed[len(typed)-n:]) && (n == len(steps) || within(strings.Join(steps[n:], "/"))) {
			return true
		}
	}
	return steps[0] != "" && within("**/"+strings.Join(steps, "/"))
}

// warnOfUnused warns of each glob that has left nothing out, since it may be misspelt.
func (e *exclusions) warnOfUnused(warn func(string, ...any)) {
	for _, glob := range e.globs {
		if !e.used[glob] {
			warn("%q is to be excluded, but matches no file within the source", glob)
		}
	}
}
