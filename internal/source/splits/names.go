package splits

import (
	"regexp"
	"slices"
	"strings"
)

// usualName maps each word that Hugging Face takes for a split to that split's usual name.
var usualName = map[string]string{
	"train": "train", "training": "train",
	"validation": "validation", "valid": "validation", "val": "validation", "dev": "validation",
	"test": "test", "testing": "test", "eval": "test", "evaluation": "test",
}

// Separators are the characters between the words of a name.
const Separators = "-._ "

// nameWord matches each word of a name. Separators and digits end one, and so does a capital after small letters.
var nameWord = regexp.MustCompile(`[A-Z]*[^-._ 0-9A-Z]+|[A-Z]+`)

// wordSuffix matches what may follow a split's word with no separator, as in trainset.
var wordSuffix = regexp.MustCompile(`(?i)(set|data|annot)$`)

// cutWord cuts a name around the word that stands for a split. word is empty if the name has no such
// word, or has the words of two splits.
func cutWord(name string) (before, word, after string) {
	lower := strings.ToLower(name)
	if !slices.ContainsFunc([]string{"train", "val", "dev", "test"}, func(part string) bool { return strings.Contains(lower, part) }) {
		return "", "", "" // a shortcut, since this runs for millions of names
	}
	for _, at := range nameWord.FindAllStringIndex(name, -1) {
		candidate := wordSuffix.ReplaceAllString(name[at[0]:at[1]], "")
		switch {
		case !IsWord(candidate):
		case word == "":
			before, word, after = name[:at[0]], candidate, name[at[0]+len(candidate):]
		case !sameSplit(word, candidate):
			return "", "", ""
		}
	}
	return before, word, after
}

// Word returns the word of a name that stands for a split, in lower case, or "".
func Word(name string) string {
	_, word, _ := cutWord(name)
	return strings.ToLower(word)
}

// IsWord reports whether a whole name stands for a split.
func IsWord(name string) bool { return usualName[strings.ToLower(name)] != "" }

// AreSiblings reports whether two folders are named as different splits of one dataset.
func AreSiblings(a, b string) bool {
	return Word(a) != "" && Word(b) != "" && Word(a) != Word(b) && qualifier(a) == qualifier(b)
}

// NameOneSplit reports whether two names, such as val_images and valid, have words for the same split.
func NameOneSplit(a, b string) bool { return Word(a) != "" && sameSplit(Word(a), Word(b)) }

var generalWord = regexp.MustCompile(`(?i)^(image|img|pic|photo|set|data)s?$`)

// qualifier returns the name of a split's folder without the split, numbers, and a word such as images.
func qualifier(folder string) string {
	return generalWord.ReplaceAllString(strings.Trim(WithoutWord(folder), Separators+"0123456789"), "")
}

// WithoutWord returns x for x_train, and a name that has no such word as it is.
func WithoutWord(name string) string {
	before, word, after := cutWord(name)
	if word == "" {
		return name
	}
	return strings.Trim(strings.TrimRight(before, Separators)+after, Separators)
}

// sameSplit reports whether two names, such as val and validation, stand for one split.
func sameSplit(a, b string) bool {
	usual := usualName[strings.ToLower(a)]
	return a == b || (usual != "" && usual == usualName[strings.ToLower(b)])
}
