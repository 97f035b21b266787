package files_test

import (
	"testing"

	"github.com/flightsrv/flightsrv/internal/files"
)

func TestLocalPath(t *testing.T) {
	for location, want := range map[string]string{
		"/a/../b": "/b", "file:/x": "/x", "file:///x%20y/?.csv": "/x y/?.csv", "file://localhost/x": "/x",
		"file://host/x": "", "file:x": "", "s3://bucket": "", "": "",
	} {
		if got, err := files.LocalPath(location); got != want || (err != nil) != (want == "") {
			t.Errorf("LocalPath(%q) = %q, %v; want %q", location, got, err, want)
		}
	}
}
