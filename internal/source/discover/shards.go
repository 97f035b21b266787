package discover

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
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
func (s *search) checkShards(files []source.File, patterns []string) error {
	var sets []*shardSet
	byName := make(map[[3]string]*shardSet)
	for _, f := range files {
		if f.Format.IsSample(s.Reading) || f.Path == patterns[f.Pattern] {
			continue
		}
		// Writers pad the number to the width of the total, which tells a shard from week_1_of_2024.csv.
		parts := shardName.FindStringSubmatch(filepath.Base(f.Path))
		if parts == nil || len(parts[2]) != len(parts[4]) {
			continue
		}
		name := [3]string{source.Parent(f.Path), parts[1], parts[6]}
		set := byName[name]
		if set == nil {
			set = &shardSet{first: f.Path, parts: parts, numbers: make(map[int]bool)}
			byName[name], sets = set, append(sets, set)
		}
		n, _ := strconv.Atoi(parts[2]) // it has only digits
		if set.numbers[n] || parts[4] != set.parts[4] {
			return source.Errorf(source.Parent(f.Path), "%q and %q are shards of two different writes, so rows may repeat; leave the stale ones out with %s",
				filepath.Base(set.first), filepath.Base(f.Path), fault.Option("exclude"))
		}
		set.numbers[n] = true
	}
	for _, set := range sets {
		missing := slices.DeleteFunc(set.missing(), func(path string) bool { return !s.wouldFind(patterns, path) })
		if len(missing) == 0 {
			continue
		}
		which, remedy := fmt.Sprintf("the shard %q is", filepath.Base(missing[0])), fault.Textf("give its name to %s", fault.Option("exclude"))
		if len(missing) > 1 {
			which, remedy = fmt.Sprintf("%d shards, such as %q, are", len(missing), filepath.Base(missing[0])), fault.Textf("list the files that you have, or give a glob that matches only those")
		}
		return source.Errorf(source.Parent(set.first), "%s missing; restore the set, or to do without those rows, %s", which, remedy)
	}
	return nil
}

// missing returns the paths of the shards that are not in the set.
func (set *shardSet) missing() (paths []string) {
	p := set.parts
	if len(p[2]) > 1 && p[2][0] != '0' && p[4][0] != '0' { // it may not be padded, as top_10_of_50.csv is not
		return nil
	}
	total, _ := strconv.Atoi(p[4]) // it has only digits
	first := 0
	if !set.numbers[0] && (set.numbers[total] || p[2][0] != '0') { // it counts from 1
		first = 1
	}
	for n := first; n < first+total; n++ {
		if !set.numbers[n] {
			paths = append(paths, fmt.Sprintf("%s/%s%0*d%s%s%s", source.Parent(set.first), p[1], len(p[2]), n, p[3], p[5], p[6]))
		}
	}
	return paths
}
