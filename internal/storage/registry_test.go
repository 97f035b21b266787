package storage_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/s3/s3test"
	"github.com/flightsrv/flightsrv/internal/storage/schemes"
)

func TestLocate(t *testing.T) {
	for location, want := range map[string]string{ // empty if it is refused
		"/a/../b/": "/b", "file:///a%20b/*.cs?": "/a b/*.cs?", "file://localhost/a": "/a", "/a/x://b": "/a/x:/b",
		"file://host/a": "", "file:a": "", "": "",
		"s3://bucket/": "s3://bucket", "S3A://Bucket/a b%20//": "s3://Bucket/a b%20", "s3n://bucket//a": "s3://bucket//a",
		"s3://bucket/a/../b": "", "s3://key:secret@bucket/a": "", "s3://host:9000/bucket": "", "s3://": "", "s3:///a": "", "ftp://host/a": "",
	} {
		got, err := schemes.New(schemes.Options{}).Locate(location)
		if want == "" && !errors.Is(err, fault.Invalid) || want != "" && (got != want || err != nil) {
			t.Errorf("%q gave %q and %v, want %q", location, got, err, want)
		}
	}
}

func TestAReadOnlySchemeHoldsSourcesButNoCache(t *testing.T) {
	registry := storage.Registry{{Names: []string{"web"}, Open: func(string, string) (storage.Remote, error) { return struct{ storage.Remote }{}, nil }}}
	if _, name, err := registry.Open("web://host/a/b"); name != "a/b" || err != nil {
		t.Errorf("got %q and %v", name, err)
	}
	if _, err := registry.OpenStore("web://host/a"); !errors.Is(err, fault.Invalid) {
		t.Errorf("got %v", err)
	}
}

func TestASourceSeesWhatAStoreWrites(t *testing.T) {
	registry := schemes.New(schemes.Options{S3Endpoint: s3test.Start(t)})
	store := must.Get(registry.OpenStore("s3://bucket/root"))
	for _, name := range []string{"a", "f/b", "f/g/c", "ff/d"} {
		must.Get(0, store.Save(t.Context(), name, []byte(name)))
	}
	remote, folder, err := registry.Open("s3://bucket/root/")
	must.Get(0, err)
	var names []string
	for _, e := range must.Get(remote.ListPrefix(t.Context(), folder+"f")) {
		if names = append(names, e.Name); e.Version == "" || e.Version != must.Get(remote.Stat(t.Context(), e.Name)).Version {
			t.Errorf("%s has the version %q in the listing", e.Name, e.Version)
		}
	}
	folders := must.Get(remote.Folders(t.Context(), folder))
	if !slices.Equal(names, []string{"root/f/b", "root/f/g/c", "root/ff/d"}) || !slices.Equal(folders, []string{"f", "ff"}) {
		t.Errorf("the files are %q, and the folders %q", names, folders)
	}
}
