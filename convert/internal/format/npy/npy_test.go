package npy

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestAMemberNeedsNoExtension(t *testing.T) {
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	for _, name := range []string{"x.npy", "y"} {
		member, err := w.Create(name)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(member, "bytes of ", name)
	}
	path := filepath.Join(t.TempDir(), "a.npz")
	if err := errors.Join(w.Close(), os.WriteFile(path, file.Bytes(), 0o666)); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"x": "bytes of x.npy", "y": "bytes of y", "z": ""} {
		if got, err := readMember(path, name, nil); string(got) != want || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
