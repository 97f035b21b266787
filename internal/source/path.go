package source

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// Parent returns a path or a URL up to its last slash.
func Parent(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 0)] }

// TableFolder returns the folder of a file, or the one above the key=value folders that it lies in.
func TableFolder(path string) string {
	folder := Parent(path)
	for strings.Contains(filepath.Base(folder), "=") {
		folder = Parent(folder)
	}
	return folder
}

// Root returns the folder that holds all the files and patterns, with a slash at its end. A glob counts
// as the folder before its first wildcard.
func Root(files []File, patterns []string) string {
	root := Parent(files[0].Path) + "/"
	include := func(path string) {
		for root != "" && !strings.HasPrefix(path+"/", root) {
			root = root[:strings.LastIndexByte(root[:len(root)-1], '/')+1]
		}
	}
	for _, pattern := range patterns {
		include(pattern)
	}
	for _, f := range files {
		if f.Format.Kind != Schema {
			include(Parent(f.Path))
		}
	}
	return root
}

// Key is a column that a key=value folder gives all the rows in it.
type Key struct {
	Name  string
	Value string // empty for a null
}

// Keys returns the keys of a folder's path, and the path without their steps.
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

// FollowLinks resolves as much of an absolute path as exists.
func FollowLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(FollowLinks(parent), filepath.Base(path))
	}
	return path
}

// Within reports whether path is dir or lies under it. Both are absolute and clean.
func Within(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}
