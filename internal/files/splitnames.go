package files

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// splitWords maps each word by which Hugging Face knows a split to that split's usual name.
var splitWords = map[string]string{
	"train": "train", "training": "train",
	"validation": "validation", "valid": "validation", "val": "validation", "dev": "validation",
	"test": "test", "testing": "test", "eval": "test", "evaluation": "test",
}

const separators = "-._ "

// SplitWord finds the one word of a name that stands for a split, and returns it with what precedes and
// follows it. Digits part words too. word is empty if the name has none, or those of two splits.
func SplitWord(name string) (before, word, after string) {
	start := 0
	for end := 0; end <= len(name); end++ {
		if end < len(name) && !strings.ContainsRune(separators+"0123456789", rune(name[end])) {
			continue
		}
		if split := splitWords[strings.ToLower(name[start:end])]; split != "" && word == "" {
			before, word, after = name[:start], name[start:end], name[end:]
		} else if split != "" && split != splitWords[strings.ToLower(word)] {
			return "", "", ""
		}
		start = end + 1
	}
	return before, word, after
}

// WithoutSplitWord returns x for x_train, and a name that has no such word as it is.
func WithoutSplitWord(name string) string {
	before, word, after := SplitWord(name)
	if word == "" {
		return name
	}
	return strings.Trim(strings.TrimRight(before, separators)+after, separators)
}

// SameSplit reports whether two names, such as val and validation, stand for one split.
func SameSplit(a, b string) bool {
	usual := splitWords[strings.ToLower(a)]
	return a == b || (usual != "" && usual == splitWords[strings.ToLower(b)])
}

// splitMark is where a path names its split.
type splitMark struct {
	name  string // empty if the path names none
	depth int    // how many steps of the path follow the one that names it; 0 for the file's own name
}

// A convention finds the split of a file, given the steps to it from its source.
type convention func(path string, steps []string) splitMark

// bySavedList is for a saved DatasetDict, whose splits may have any name.
func (s *search) bySavedList(path string, steps []string) splitMark {
	if len(steps) < 2 || !s.savedSplits[Parent(Parent(path))] {
		return splitMark{}
	}
	return splitMark{steps[len(steps)-2], 1}
}

var hubShard = regexp.MustCompile(`^([\w.]+)-\d{5}-of-\d{5}`)

// byShard is for the Hub's data/NAME-00000-of-00001.parquet, where NAME may be anything. Outside data/,
// it needs a split's word. The shards of NumPy arrays are named after their columns.
func byShard(path string, steps []string) splitMark {
	match := hubShard.FindStringSubmatch(steps[len(steps)-1])
	if match == nil || NamedFormat(path) == NPY {
		return splitMark{}
	}
	if _, word, _ := SplitWord(match[1]); word == "" && filepath.Base(Parent(path)) != "data" {
		return splitMark{}
	}
	return splitMark{name: match[1]}
}

func byFolder(_ string, steps []string) splitMark {
	for i, step := range steps[:len(steps)-1] {
		if _, word, _ := SplitWord(step); word != "" && !strings.Contains(step, "=") {
			return splitMark{strings.ToLower(word), len(steps) - 1 - i}
		}
	}
	return splitMark{}
}

func byFileName(_ string, steps []string) splitMark {
	_, word, _ := SplitWord(steps[len(steps)-1])
	return splitMark{name: strings.ToLower(word)}
}

// byKey is for split=train folders.
func byKey(_ string, steps []string) splitMark {
	for _, step := range steps[:len(steps)-1] {
		if name, isKey := strings.CutPrefix(step, "split="); isKey {
			return splitMark{name: name}
		}
	}
	return splitMark{}
}

// splitting is what one convention makes of some files.
type splitting struct {
	marks    []splitMark // for each file
	names    []string    // of the splits
	complete bool        // every data file is in a split
}

// splitBy applies a convention to files under root.
func (s *search) splitBy(find convention, found []File, root string) splitting {
	all, names := splitting{marks: make([]splitMark, len(found)), complete: true}, make(map[string]bool)
	for i, f := range found {
		if all.marks[i] = find(f.Path, strings.Split(strings.TrimPrefix(f.Path, root), "/")); all.marks[i].name != "" {
			names[all.marks[i].name] = true
		} else if !f.IsMetadata && !strings.Contains(strings.ToLower(filepath.Base(f.Path)), "submission") { // as Kaggle adds
			all.complete = false
		}
	}
	all.names = slices.Sorted(maps.Keys(names))
	return all
}

// splitsOf returns the first splitting that has several splits and covers all the files; or else the
// first with the most splits.
func (s *search) splitsOf(found []File, root string) (best splitting) {
	folders := s.splitBy(byFolder, found, root)
	if len(folders.names) > 1 && s.areClasses(found, folders) {
		return splitting{}
	}
	folders.complete = folders.complete || s.holdClassFolders(found, folders)
	candidates := []splitting{s.splitBy(s.bySavedList, found, root), s.splitBy(byShard, found, root), folders, s.splitBy(byFileName, found, root)}
	if s.picksSplit() { // otherwise they give a column, like any key=value folders
		candidates = append(candidates, s.splitBy(byKey, found, root))
	}
	for _, c := range candidates {
		if len(c.names) > 1 && c.complete {
			return c
		} else if len(c.names) > len(best.names) {
			best = c
		}
	}
	return best
}

// areClasses reports whether folders of samples have a split's word by chance, as bullet_train and
// test_tube do. Those of real splits agree in the rest of their names, as train_images and test_images do.
func (s *search) areClasses(found []File, folders splitting) bool {
	splitOfRest := make(map[string]string)
	for i, f := range found {
		mark := folders.marks[i]
		if mark.name == "" {
			continue
		} else if mark.depth > 1 || !s.isSample(f.Path) {
			return false
		}
		rest := strings.Trim(WithoutSplitWord(filepath.Base(Parent(f.Path))), separators+"0123456789")
		if NamesInputs(rest) || slices.Contains([]string{"set", "data"}, strings.ToLower(rest)) {
			rest = ""
		}
		if other, seen := splitOfRest[rest]; seen && other != mark.name {
			return false
		}
		splitOfRest[rest] = mark.name
	}
	return true
}

// holdClassFolders reports whether two splits have folders of samples. They are then splits whatever lies
// beside them, since train/cat and test/cat are never meant as two classes.
func (s *search) holdClassFolders(found []File, folders splitting) bool {
	first := ""
	for i, mark := range folders.marks {
		if mark.depth > 1 && s.isSample(found[i].Path) {
			if first != "" && first != mark.name {
				return true
			}
			first = mark.name
		}
	}
	return false
}
