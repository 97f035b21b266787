package storage

import (
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// Scheme is one kind of remote storage.
type Scheme struct {
	// Names are the URL schemes. The first is the canonical one, and the rest are aliases.
	Names []string
	// Open returns the files under a folder of a host, such as a bucket. The folder is empty or ends
	// with a slash. Open checks the host's form, but makes no request, and is cheap.
	Open func(host, folder string) (Remote, error)
}

// Registry opens remote locations by their schemes.
type Registry []Scheme

// Locate is the function [Locate], but also checks a remote URL, and gives it the canonical scheme.
func (r Registry) Locate(location string) (string, error) {
	location, err := Locate(location)
	if err != nil || !IsRemote(location) {
		return location, err
	}
	name, host, _ := Split(location)
	_, canonical, err := r.open(name, host, "")
	return canonical + location[len(name):], err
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
	known := "file:"
	for _, s := range r {
		if slices.Contains(s.Names, scheme) {
			files, err := s.Open(host, folder)
			return files, s.Names[0], err
		}
		known += " or " + s.Names[0] + "://"
	}
	return nil, "", fault.Invalid.Errorf("%s:// is not supported; give a local path, or a %s URL; a source may also be postgresql:// or sqlite:", scheme, known)
}
