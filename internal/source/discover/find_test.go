package discover_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/archive"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/protocol"
)

func TestFind(t *testing.T) {
	const pets = "train/cat/1.png train/dog/2.png val/cat/3.png"
	for _, c := range []struct {
		files, pattern string
		reading        protocol.Reading
		want           string // for each file, its name, format, split, class and column; empty for fault.Invalid
	}{
		{"b.csv a.tsv.gz _SUCCESS README.md .x/c.csv", ".", protocol.Reading{}, "a.tsv.gz tsv, b.csv csv"},
		{"a.csv b.csv", "*", protocol.Reading{Exclude: []string{"b*"}}, "a.csv csv"},
		{"k=1/a.parquet _common_metadata", ".", protocol.Reading{}, "a.parquet parquet, _common_metadata petastorm"},
		{"a.txt", ".", protocol.Reading{}, "a.txt txt"},
		{"a.log", ".", protocol.Reading{}, ""},
		{"a.txt", ".", protocol.Reading{Format: "json"}, "a.txt json"},
		{"a.txt a.wav", ".", protocol.Reading{PerFile: new(true)}, "a.txt text, a.wav audio"},
		{"a-00000-of-00002.csv", ".", protocol.Reading{}, ""},
		{pets, ".", protocol.Reading{}, ""},
		{pets, "val", protocol.Reading{}, ""},
		{pets, ".", protocol.Reading{Split: "dev"}, "3.png image validation cat"},
		{pets + " test/unknown/4.png", ".", protocol.Reading{Split: "test"}, "4.png image test"},
		{"images/a.jpg masks/a.png", ".", protocol.Reading{}, "a.jpg image image, a.png image mask"},
		{"images/a.jpg masks/a.png", ".", protocol.Reading{PerFile: new(true)}, "a.jpg image images, a.png image masks"},
		{"cat/1.png metadata.csv", ".", protocol.Reading{}, "1.png image, metadata.csv csv"},
	} {
		dir := t.TempDir()
		for name := range strings.FieldsSeq(c.files) {
			path := filepath.Join(dir, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte("x"), 0o666)); err != nil {
				t.Fatal(err)
			}
		}
		found, err := discover.Find(t.Context(), []string{filepath.Join(dir, c.pattern)}, discover.Options{Formats: convert.Formats(), Reading: c.reading, Archives: &archive.Set{}})
		if c.want == "" && errors.Is(err, fault.Invalid) {
			continue
		} else if err != nil {
			t.Fatalf("%s: %v", c.files, err)
		}
		var got []string
		for _, f := range found.Files {
			words := fmt.Sprintln(filepath.Base(f.Path), f.Format.Name, f.Split(), f.Class(), f.Column())
			got = append(got, strings.Join(strings.Fields(words), " "))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s, %s: got %q, want %q", c.files, c.pattern, got, c.want)
		}
	}
}

func TestDefaultName(t *testing.T) {
	for _, c := range []struct{ pattern, first, split, want string }{
		{"/d/train.v1.csv", "/d/train.v1.csv", "", "train"},
		{"/d/train-*.csv", "/d/train-0.csv", "", "train"},
		{"/d/[x]", "/d/[x]/a.csv", "", "[x]"},
		{"s3://b/pets/*.png", "s3://b/pets/a.png", "val", "pets-val"},
		{"postgresql://me:secret@h/shop?a=b", "", "", "shop"},
		{"sqlite:////d/shop.db", "", "", "shop"},
		{"sql:shop", "", "", "shop"},
	} {
		if got := discover.DefaultName(c.pattern, c.first, protocol.Reading{Split: protocol.Choice(c.split)}); got != c.want {
			t.Errorf("%s: got %q, want %q", c.pattern, got, c.want)
		}
	}
}
