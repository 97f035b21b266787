package files

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const schemaFile = "_common_metadata"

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

// withSchemas adds the file in which Petastorm says what the cells of its Parquet files hold.
func (f Finder) withSchemas(found []File) ([]File, error) {
	seen := make(map[string]bool)
	for _, file := range found {
		seen[file.Path] = true
	}
	for _, file := range found {
		path := Table(file.Path) + "/" + schemaFile
		if namedFormat(file.Path) != Parquet || seen[path] {
			continue
		}
		seen[path] = true
		schema, err := f.stat(path)
		if errors.Is(err, fs.ErrNotExist) || fault.IsRefusal(err) {
			continue
		} else if err != nil {
			return nil, Blame(path, err)
		}
		found = append(found, schema)
	}
	return found, nil
}

func (f Finder) stat(path string) (File, error) {
	if err := f.allow(path); err != nil {
		return File{}, err
	}
	if IsObject(path) {
		object, err := f.Buckets.Stat(path)
		if err == nil && object == nil {
			err = fs.ErrNotExist
		}
		return *cmp.Or(object, &File{}), err
	}
	if _, err := os.Stat(path); err != nil {
		return File{}, err
	}
	return Describe(path, path, "")
}

// Place gives each file its Folder. A glob counts as the folder before its first wildcard.
func Place(found []File, sources []string) {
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
		if namedFormat(f.Path) != Petastorm {
			rise(Parent(f.Path))
		}
	}
	for i, f := range found {
		if below, isBelow := strings.CutPrefix(f.Path, root); isBelow {
			found[i].Folder = Parent(below)
		}
	}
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
