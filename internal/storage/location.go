package storage

import (
	"errors"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/flightsrv/flightsrv/internal/fault"
)

var (
	userInfo        = regexp.MustCompile(`(?s)^([\w+:]+://)[^/:]*:.*@`) // a password may hold any character
	passwordSetting = regexp.MustCompile(`(?is)([?&;\s]|^)\w*password=.*`)
)

// IsRemote reports whether a location is a URL other than a file: URL.
func IsRemote(location string) bool {
	scheme, _, found := strings.Cut(location, "://")
	return found && !strings.Contains(scheme, "/") && !strings.HasPrefix(location, "file:")
}

// Split cuts a remote URL into its parts. The name has no slash at its start.
func Split(remote string) (scheme, host, name string) {
	scheme, rest, _ := strings.Cut(remote, "://")
	host, name, _ = strings.Cut(rest, "/")
	return scheme, host, name
}

// Locate returns the absolute path of a local location, or a remote URL without slashes at its end.
// As in the clouds' own tools, a remote URL is not percent-encoded.
//
// Locate accepts any scheme, since a client cannot know which ones its server has. Code that opens
// the location calls [Registry.Locate].
func Locate(location string) (string, error) {
	if !IsRemote(location) {
		return LocalPath(location)
	}
	scheme, host, name := Split(location)
	for step := range strings.SplitSeq(name, "/") {
		if step == "." || step == ".." { // some stores would follow it out of a source root
			return "", fault.Invalid.Errorf("a key cannot have %q between slashes", step)
		}
	}
	return strings.ToLower(scheme) + "://" + strings.TrimRight(host+"/"+name, "/"), nil
}

// LocalPath returns the absolute path that a path or a file: URL stands for.
func LocalPath(location string) (string, error) {
	path, isURL := strings.CutPrefix(location, "file:")
	switch {
	case location == "":
		return "", fault.Invalid.Errorf("the path is empty")
	case IsRemote(location):
		return "", fault.Invalid.Errorf("it is not on this machine; give a local path or a file: URL")
	case !isURL:
		return filepath.Abs(location)
	}
	if rest, hasHost := strings.CutPrefix(path, "//"); hasHost {
		path = strings.TrimPrefix(rest, "localhost")
	}
	// url.Parse would take a glob's ? for the start of a query.
	path, err := url.PathUnescape(path)
	if err != nil || !filepath.IsAbs(path) {
		return "", fault.Invalid.Errorf("a file: URL needs an absolute, percent-encoded path, as in file:///data")
	}
	return filepath.Clean(path), nil
}

// Redact hides a URL's user and password, and everything from a "password=" setting on.
func Redact(location string) string {
	return userInfo.ReplaceAllString(passwordSetting.ReplaceAllString(location, "$1…"), "$1…@")
}

// IsBadPath reports whether an error means that a local path is malformed.
func IsBadPath(err error) bool {
	return errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG) || errors.Is(err, syscall.ELOOP)
}
