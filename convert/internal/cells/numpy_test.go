package cells

import (
	"archive/zip"
	"io"
	"strings"
	"testing"
)

func npy(fortran, values string) string {
	header := "{'descr': '|u1', 'fortran_order': " + fortran + ", 'shape': (2, 3)}"
	return "\x93NUMPY\x01\x00" + string([]byte{byte(len(header)), 0}) + header + values
}

func npz(t *testing.T, array string) string {
	var archive strings.Builder
	w := zip.NewWriter(&archive)
	member, _ := w.CreateHeader(&zip.FileHeader{Name: "arr.npy"})
	if _, err := io.WriteString(member, array); err != nil || w.Close() != nil {
		t.Fatal("the archive cannot be written")
	}
	return archive.String()
}

func TestReadArray(t *testing.T) {
	for _, c := range []struct{ name, cell, want string }{
		{"row-major", npy("False", "abcdef"), "abcdef"},
		{"Fortran order", npy("True", "adbecf"), "abcdef"},
		{"zipped", npz(t, npy("False", "abcdef")), "abcdef"},
		{"too short", npy("False", "abcde"), ""},
		{"too long", npy("False", "abcdefg"), ""},
		{"a wrong checksum", strings.Replace(npz(t, npy("False", "abcdef")), "abc", "xyz", 1), ""},
	} {
		if _, got, err := readArray(c.cell); (err != nil) != (c.want == "") || (err == nil && string(got) != c.want) {
			t.Errorf("%s: got %q, %v", c.name, got, err)
		}
	}
}
