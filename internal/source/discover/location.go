package discover

import (
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/dburl"
	"github.com/flightsrv/flightsrv/protocol"
)

const objectScheme = "s3://"

var (
	objectURL  = regexp.MustCompile(`(?is)^s3[an]?://([^/]*)/?(.*?)/*$`) // Hadoop has schemes of its own
	bucketName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)
)

// IsObject reports whether what Locate returned is in a bucket.
func IsObject(location string) bool { return strings.HasPrefix(location, objectScheme) }

// Locate returns the absolute path, or the s3:// URL with no slash at its end, that a location
// stands for. As in the AWS tools, a key is written as it is, with no percent-encoding.
func Locate(location string) (string, error) {
	match := objectURL.FindStringSubmatch(location)
	if match == nil {
		return LocalPath(location)
	}
	bucket, key := match[1], match[2]
	if !bucketName.MatchString(bucket) {
		return "", fault.Invalid.Errorf("write s3://BUCKET/KEY; an endpoint goes in --s3-endpoint, and credentials in the AWS settings")
	}
	for step := range strings.SplitSeq(key, "/") {
		if step == "." || step == ".." { // some stores would follow it out of a source root
			return "", fault.Invalid.Errorf("a key cannot have %q between slashes", step)
		}
	}
	return strings.TrimSuffix(objectScheme+bucket+"/"+key, "/"), nil
}

// LocalPath returns the absolute path that a path or a file: URL stands for.
func LocalPath(location string) (string, error) {
	path, isURL := strings.CutPrefix(location, "file:")
	if !isURL {
		if scheme, _, found := strings.Cut(location, "://"); found && !strings.Contains(scheme, "/") {
			return "", fault.Invalid.Errorf("%s:// is not supported; give a local path, or a file: or s3:// URL; a source may also be postgresql:// or sqlite:", scheme)
		}
		if location == "" {
			return "", fault.Invalid.Errorf("the path is empty")
		}
		return filepath.Abs(location)
	}
	if rest, hasHost := strings.CutPrefix(path, "//"); hasHost {
		path = strings.TrimPrefix(rest, "localhost")
	}
	// Not url.Parse, which would take a glob's ? for the start of a query.
	path, err := url.PathUnescape(path)
	if err != nil || !filepath.IsAbs(path) {
		return "", fault.Invalid.Errorf("a file: URL needs an absolute, percent-encoded path, as in file:///data")
	}
	return filepath.Clean(path), nil
}

// Absolute returns the paths, URLs and globs that sources stand for. A relative one is taken from the
// folder base, or from the working folder if that is empty.
func Absolute(sources []string, base string) ([]string, error) {
	if len(sources) == 0 {
		return nil, fault.Invalid.Errorf("no sources are given; name a file, a folder or a glob")
	}
	paths := make([]string, len(sources))
	for i, s := range sources {
		if paths[i] = s; TakesQuery(s) {
			continue
		}
		if dburl.IsSettings(s) {
			return nil, fault.Invalid.Errorf("a source looks like a database's settings; write them as postgresql://USER@HOST/DATABASE")
		}
		if s = sqlitePath(s, base); s != "" && !filepath.IsAbs(s) && !strings.Contains(s, ":/") {
			s = filepath.Join(base, s)
		}
		var err error
		if paths[i], err = Locate(s); err != nil {
			return nil, fmt.Errorf("source %q: %w", Redact(s), err)
		}
	}
	return paths, nil
}

// DefaultName returns an absolute source's base name without extensions. A glob is named for what
// precedes its first wildcard: "train" for both train/*.csv and train-*.csv. first is a file that
// the source stands for, if one is known, and tells brackets in names from wildcards.
func DefaultName(source, first string, split protocol.Choice) string {
	if !PicksSplit(split) {
		return baseName(source, first)
	}
	return baseName(source, first) + "-" + string(split) // or the test split would take the training split's name
}

func baseName(source, first string) string {
	if name, ok := Connection(source); ok {
		return name
	} else if IsDatabase(source) {
		source, _, _ = strings.Cut(Redact(source), "?")
		return filepath.Base(source)
	}
	if IsObject(source) { // named as a path would be
		source, first = source[len("s3:/"):], strings.TrimPrefix(first, "s3:/")
	}
	if !Within(source, first) {
		_, glob := splitAt(source, func(dir string) bool { return Within(dir, first) })
		if wildcard := strings.IndexAny(glob, wildcards); wildcard >= 0 {
			source = strings.TrimRight(source[:len(source)-len(glob)+wildcard], "/-_.= ")
		}
	}
	name, _, _ := strings.Cut(strings.TrimLeft(filepath.Base(source), "."), ".")
	return name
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
