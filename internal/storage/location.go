package storage

import (
	"errors"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
)

var (
	userInfo        = regexp.MustCompile(`(?s)^([\w+:]+://)[^/:]*:.*@`) // a password may hold any character
	passwordSetting = regexp.MustCompile(`(?is)([?&;\s]|^)(?:\w*password|sig|AccountKey)=.*`)
)

// IsRemote reports whether a location is a URL other than a file: URL.
func IsRemote(location string) bool {
	scheme, _, found := strings.Cut(location, "://")
	return found && !strings.Contains(scheme, "/") && !strings.HasPrefix(location, "file:")
}

// IsWeb reports whether a location is an http:// or https:// URL.
func IsWeb(location string) bool {
	scheme, _, found := strings.Cut(location, "://")
	return found && (strings.EqualFold(scheme, "https") || strings.EqualFold(scheme, "http"))
}

// IsHub reports whether a location from [Locate] is on the Hugging Face Hub.
func IsHub(location string) bool { return strings.HasPrefix(location, "hf://") }

// Split cuts a remote URL into its parts. The name has no slash at its start.
func Split(remote string) (scheme, host, name string) {
	scheme, rest, _ := strings.Cut(remote, "://")
	host, name, _ = strings.Cut(rest, "/")
	return scheme, host, name
}

// Locate returns the absolute path of a local location, or a remote URL without slashes at its end.
// As in the clouds' own tools, a remote URL is not percent-encoded. A web URL is, and stays as it is.
//
// Locate accepts any scheme, since a client cannot know which ones its server has. Code that opens
// the location calls [Registry.Locate].
func Locate(location string) (string, error) {
	if !IsRemote(location) {
		return LocalPath(location)
	}
	scheme, host, name := Split(location)
	if IsWeb(location) {
		return strings.ToLower(scheme) + location[len(scheme):], nil
	}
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

// Redact hides a URL's user and password, and everything from a "password=" setting, or an Azure signature or key, on.
// Of a web URL, it hides the whole query.
func Redact(location string) string {
	if IsWeb(location) {
		return redactWeb(location)
	}
	return userInfo.ReplaceAllString(passwordSetting.ReplaceAllString(location, "$1…"), "$1…@")
}

// HiddenQuery ends a web URL whose query Redact has left out.
const HiddenQuery = "?…"

func redactWeb(location string) string {
	scheme, _, _ := Split(location)
	location, _, _ = strings.Cut(location, "#")
	location, _, hasQuery := strings.Cut(location, "?")
	u, err := url.Parse(location)
	if err != nil { // a password may have cut it short
		return scheme + "://…"
	}
	_, authority, _ := Split(location)
	if location = strings.Replace(location, "://"+authority, "://"+u.Host, 1); hasQuery {
		location += HiddenQuery
	}
	return location
}

// IsBadPath reports whether an error means that a local path is malformed.
func IsBadPath(err error) bool {
	return errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG) || errors.Is(err, syscall.ELOOP)
}

// Scheme is one kind of remote storage.
type Scheme struct {
	// Names are the URL schemes. The first is the canonical one, and the rest are aliases.
	Names []string
	// Open returns the files under a folder of a host, such as a bucket. The folder is empty or ends
	// with a slash. Open checks the host's form, but makes no request, and is cheap.
	Open func(host, folder string) (Remote, error)
	// Canonical is optional. It gives one form to all spellings of what follows "://", so that they can be compared.
	Canonical func(hostAndName string) (string, error)
	// Outages is optional. It lists the hosts that have answered before, and fail now.
	Outages func() []outage.Outage
}

// Registry opens remote locations by their schemes.
type Registry []Scheme

// Outages lists those of all schemes.
func (r Registry) Outages() (all []outage.Outage) {
	for _, s := range r {
		if s.Outages != nil {
			all = append(all, s.Outages()...)
		}
	}
	return all
}

// Locate is the function [Locate], but also checks a remote URL, and gives it the canonical scheme.
func (r Registry) Locate(location string) (string, error) {
	location, err := Locate(location)
	if err != nil || !IsRemote(location) {
		return location, err
	}
	name, rest, _ := strings.Cut(location, "://")
	scheme, err := r.find(name)
	if err == nil && scheme.Canonical != nil {
		rest, err = scheme.Canonical(rest)
	}
	if err != nil {
		return "", err
	}
	host, _, _ := strings.Cut(rest, "/")
	_, err = scheme.Open(host, "")
	return scheme.Names[0] + "://" + rest, err
}

// Open returns the storage of a remote URL's host, and the name that the URL has in it.
func (r Registry) Open(remote string) (files Remote, name string, err error) {
	scheme, host, name := Split(remote)
	files, _, err = r.open(scheme, host, "")
	return files, name, err
}

// OpenStore returns the writable storage in the folder at a remote URL.
func (r Registry) OpenStore(remote string) (Store, error) {
	files, scheme, err := r.open(Split(remote + "/"))
	store, isWritable := files.(Store)
	if err == nil && !isWritable {
		err = fault.Invalid.Errorf("%s:// is read-only, so it cannot hold a cache", scheme)
	}
	return store, err
}

func (r Registry) open(scheme, host, folder string) (_ Remote, canonical string, _ error) {
	s, err := r.find(scheme)
	if err != nil {
		return nil, "", err
	}
	files, err := s.Open(host, folder)
	return files, s.Names[0], err
}

func (r Registry) find(scheme string) (Scheme, error) {
	known := "file:"
	for _, s := range r {
		if slices.Contains(s.Names, scheme) {
			return s, nil
		}
		known += ", " + s.Names[0] + "://"
	}
	return Scheme{}, fault.Invalid.Errorf("%s:// is not supported; give a local path, or a URL with one of %s; a source may also be postgresql:// or sqlite:", scheme, known)
}
