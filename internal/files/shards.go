package files

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
)

// shardName matches a name such as train-00001-of-00003.parquet. The Hub once put a hash after the numbers.
var shardName = regexp.MustCompile(`^(.*?)(\d{1,6})([-_]of[-_](\d{1,6}))(-[0-9a-f]{16})?(\D.*)$`)

// shardSet is the files of a folder whose names differ only in their numbers.
type shardSet struct {
	first   string   // the path of one of them
	parts   []string // of its name, as shardName cuts it
	numbers map[int]bool
}

// checkShards fails if a folder or a glob gives only some of a set of shards, or the shards of two writes.
func (s *search) checkShards(found []File, patterns []string) error {
	var sets []*shardSet
	byName := make(map[[3]string]*shardSet)
	for _, f := range found {
		parts := shardName.FindStringSubmatch(filepath.Base(f.Path))
		if parts == nil || s.isSample(f.Path) || f.Path == patterns[f.pattern] {
			continue
		}
		name := [3]string{Parent(f.Path), parts[1], parts[6]}
		set := byName[name]
		if set == nil {
			set = &shardSet{first: f.Path, parts: parts, numbers: make(map[int]bool)}
			byName[name], sets = set, append(sets, set)
		}
		n, _ := strconv.Atoi(parts[2]) // it has only digits
		if set.numbers[n] || parts[4] != set.parts[4] {
			return Blame(Parent(f.Path), fmt.Errorf("%q and %q are shards of two different writes, so rows may repeat; leave the stale ones out with --exclude",
				filepath.Base(set.first), filepath.Base(f.Path)))
		}
		set.numbers[n] = true
	}
	for _, set := range sets {
		if path := set.missing(func(path string) bool { return s.wants(patterns, path) }); path != "" {
			return Blame(Parent(path), fmt.Errorf("the shard %q is missing; restore it, or to do without its rows, name the other files one by one or give it to --exclude", filepath.Base(path)))
		}
	}
	return nil
}

// missing returns the path of the first wanted shard that is not in the set, or "".
func (set *shardSet) missing(wanted func(path string) bool) string {
	p := set.parts
	total, _ := strconv.Atoi(p[4]) // it has only digits
	first := 0
	if !set.numbers[0] && (set.numbers[total] || p[2][0] != '0') { // it counts from 1
		first = 1
	}
	for n := first; n < first+total; n++ {
		if set.numbers[n] {
			continue
		}
		if path := fmt.Sprintf("%s/%s%0*d%s%s%s", Parent(set.first), p[1], len(p[2]), n, p[3], p[5], p[6]); wanted(path) {
			return path
		}
	}
	return ""
}
