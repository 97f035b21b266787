package discover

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

// nameWord matches each word of a name. Separators and digits end one, and so does a capital after small letters.
var nameWord = regexp.MustCompile(`[A-Z]*[^-._ 0-9A-Z]+|[A-Z]+`)

// gluedWord matches what may follow a split's word with nothing between, as in trainset.
var gluedWord = regexp.MustCompile(`(?i)(set|data|annot)$`)

// SplitWord finds the one word of a name that stands for a split, and returns it with what precedes and
// follows it. word is empty if the name has none, or has those of two splits.
func SplitWord(name string) (before, word, after string) {
	lower := strings.ToLower(name)
	if !slices.ContainsFunc([]string{"train", "val", "dev", "test"}, func(part string) bool { return strings.Contains(lower, part) }) {
		return "", "", "" // every split's word has one of those, and this is asked of each of millions of names
	}
	for _, at := range nameWord.FindAllStringIndex(name, -1) {
		candidate := gluedWord.ReplaceAllString(name[at[0]:at[1]], "")
		switch {
		case splitWords[strings.ToLower(candidate)] == "":
		case word == "":
			before, word, after = name[:at[0]], candidate, name[at[0]+len(candidate):]
		case !SameSplit(word, candidate):
			return "", "", ""
		}
	}
	return before, word, after
}

var generalWord = regexp.MustCompile(`(?i)^(image|img|pic|photo|set|data)s?$`)

// qualifier returns what a split's folder is named besides its split, its numbers and a word such as images.
func qualifier(folder string) string {
	return generalWord.ReplaceAllString(strings.Trim(WithoutSplitWord(folder), separators+"0123456789"), "")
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

// byShard is for the Hub's NAME-00000-of-00001.parquet. The shards of NumPy arrays are named after their columns.
func byShard(path string, steps []string) splitMark {
	if name := steps[len(steps)-1]; strings.Contains(name, "-of-") && NamedFormat(path) != NPY {
		if match := hubShard.FindStringSubmatch(name); match != nil {
			return splitMark{name: match[1]}
		}
	}
	return splitMark{}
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

// isWhole reports whether there are several splits, which cover all the data files.
func (s splitting) isWhole() bool { return len(s.names) > 1 && s.complete }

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

// splitsOf returns the splitting with the most splits, and prefers those that cover all the files.
func (s *search) splitsOf(found []File, root string) (best splitting) {
	folders := s.splitBy(byFolder, found, root)
	if len(folders.names) > 1 && s.areClasses(found, folders) {
		return splitting{}
	}
	folders.complete = folders.complete || s.holdClassFolders(found, folders)
	candidates := []splitting{s.splitBy(s.bySavedList, found, root)}
	// Shards with any names are splits in the Hub's folder data, or beside one such as train.
	shards := s.splitBy(byShard, found, root)
	if filepath.Base(Parent(found[0].Path)) == "data" || slices.ContainsFunc(shards.names, hasSplitWord) {
		candidates = append(candidates, shards)
	}
	candidates = append(candidates, folders, s.splitBy(byFileName, found, root))
	if s.picksSplit() { // otherwise they give a column, like any key=value folders
		candidates = append(candidates, s.splitBy(byKey, found, root))
	}
	for _, c := range candidates {
		if (c.isWhole() && !best.isWhole()) || (c.isWhole() == best.isWhole() && len(c.names) > len(best.names)) {
			best = c
		}
	}
	return best
}

func hasSplitWord(name string) bool {
	_, word, _ := SplitWord(name)
	return word != ""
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
		rest := qualifier(filepath.Base(Parent(f.Path)))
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
