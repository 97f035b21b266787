package webdataset

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
)

// pack returns a tar of members that are given as names and contents in turn.
func pack(t testing.TB, members ...string) []byte {
	var file bytes.Buffer
	w := tar.NewWriter(&file)
	for member := range slices.Chunk(members, 2) {
		err := w.WriteHeader(&tar.Header{Name: member[0], Size: int64(len(member[1]))})
		if _, writeErr := io.WriteString(w, member[1]); err != nil || writeErr != nil {
			t.Fatal(err, writeErr)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// countRows returns the rows that the survey states, and those that are read. It lets a panic through.
func countRows(t *testing.T, data []byte) (surveyed, read int64, _ error) {
	f := source.File{Path: "a.tar", Size: int64(len(data))}
	f.SetLocal(filepath.Join(t.TempDir(), "a.tar"))
	if err := os.WriteFile(f.Local(), data, 0o666); err != nil {
		t.Fatal(err)
	}
	rules := &reading.Rules{}
	s, err := survey(t.Context(), f, format.NewSurveyor(format.NewRegistry(Reader()), rules))
	if err != nil {
		return 0, 0, err
	}
	table := &text.Table{Path: f.Path, Survey: s.Text}
	if err := text.InferTypes([]*text.Table{table}, rules); err != nil {
		return 0, 0, err
	}
	u, err := unit(format.File{File: f, Survey: *s, Table: table}, rules)
	if err != nil {
		return 0, 0, err
	}
	segments, err := u.Open([]string{f.Local()})
	if err != nil {
		return 0, 0, err
	}
	err = segments[0].Read(t.Context(), format.Resources{}, func(columns []arrow.Array, _ float64) error {
		if slices.ContainsFunc(columns, func(c arrow.Array) bool { return c.Len() != columns[0].Len() }) {
			t.Errorf("the columns differ in length: %v", columns)
		}
		read += int64(columns[0].Len())
		return nil
	})
	return s.Text.Rows, read, err
}

func TestATarHasTheSplitsOfItsFolder(t *testing.T) {
	for names, hasSplits := range map[string]bool{
		"train/a test/b": true, "train_images/a test_images/b": true, "train_1 train_2 test_1": true, "train test": true,
		"train/a train/b": false, "bullet_train/a test_tube/b": false, "train_1 test_1 other": false,
	} {
		var members []string
		for name := range strings.FieldsSeq(names) {
			members = append(members, name+".jpg", "x")
		}
		if _, _, err := countRows(t, pack(t, members...)); (err != nil) != hasSplits || (hasSplits && !strings.Contains(err.Error(), "splits")) {
			t.Errorf("%s: got %v", names, err)
		}
	}
}

func checkRowsAreAsSurveyed(t *testing.T, data []byte) {
	if surveyed, read, err := countRows(t, data); err == nil && read != surveyed {
		t.Errorf("%d rows were surveyed, and %d read", surveyed, read)
	}
}

func FuzzTar(f *testing.F) {
	f.Add(pack(f, "a.cls", "7", "a.json", `{"x":[1]}`, "b.txt", "hi", "b.cls", "8"))
	f.Fuzz(checkRowsAreAsSurveyed)
}

// A header has a checksum, so FuzzTar hardly varies the names.
func FuzzMembers(f *testing.F) {
	f.Add("a.cls", "7", "a.json", `{"x":[1]}`, "d/b.json", `{"x":null}`)
	f.Add("a.txt", "x", "a.__key__", "y", "b.npy", "\x93NUMPY")
	f.Fuzz(func(t *testing.T, a, aData, b, bData, c, cData string) {
		if slices.ContainsFunc([]string{a, b, c}, func(name string) bool { return strings.Contains(name, "\x00") || strings.HasSuffix(name, "/") }) {
			return // the writer refuses these
		}
		checkRowsAreAsSurveyed(t, pack(t, a, aData, b, bData, c, cData))
	})
}
