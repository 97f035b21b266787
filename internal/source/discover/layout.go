package discover

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// Parent returns a path or a URL up to its last slash.
func Parent(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 0)] }

// Table returns the folder of a file, or the one above the key=value folders that it lies in.
func Table(path string) string {
	folder := Parent(path)
	for strings.Contains(filepath.Base(folder), "=") {
		folder = Parent(folder)
	}
	return folder
}

// rootOf returns the folder that holds all the sources, with a slash at its end. A glob counts as
// the folder before its first wildcard.
func rootOf(found []File, sources []string) string {
	root := Parent(found[0].Path) + "/"
	rise := func(path string) {
		for root != "" && !strings.HasPrefix(path+"/", root) {
			root = root[:strings.LastIndexByte(root[:len(root)-1], '/')+1]
		}
	}
	for _, source := range sources {
		rise(source)
	}
	for _, f := range found {
		if NamedFormat(f.Path) != Petastorm {
			rise(Parent(f.Path))
		}
	}
	return root
}

// Key is a column that a folder's name gives all the rows in it.
type Key struct {
	Name  string
	Value string // empty for a null
}

// Keys returns what the key=value steps of a Folder say, and the other steps.
func Keys(folder string) (keys []Key, others string) {
	var plain []string
	unescape := func(s string) string {
		if text, err := url.PathUnescape(s); err == nil && utf8.ValidString(text) {
			return text
		}
		return s
	}
	for step := range strings.SplitSeq(folder, "/") {
		name, value, isKey := strings.Cut(step, "=")
		if !isKey || name == "" {
			plain = append(plain, step)
			continue
		}
		if value == "__HIVE_DEFAULT_PARTITION__" {
			value = ""
		}
		keys = append(slices.DeleteFunc(keys, func(k Key) bool { return k.Name == unescape(name) }), Key{unescape(name), unescape(value)})
	}
	return keys, strings.Join(plain, "/")
}
