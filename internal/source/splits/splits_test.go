package splits

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/protocol"
)

func TestOf(t *testing.T) {
	for paths, want := range map[string]string{
		"train/a test/b":                            "test train",
		"train_images/a val_images/b":               "train val",
		"x_train x_test":                            "test train",
		"train/cat/a test/cat/b other/c":            "test train",
		"training_data/train/a training_data/val/b": "train val",
		"train/a train/b":                           "",
		"train/a test/b other/c":                    "",
		"bullet_train/a test_tube/b":                "",
		"contest/a restraint/b":                     "",
	} {
		if got := strings.Join(Of(strings.Fields(paths)), " "); got != want {
			t.Errorf("%s: got %q, want %q", paths, got, want)
		}
	}
}

func FuzzCutWord(f *testing.F) {
	for _, name := range []string{"train", "x_Test.csv", "trainset", "segTrain2017", "train-test", "dev val", "teſt"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		before, word, after := cutWord(name)
		if word != "" && (before+word+after != name || !IsWord(word) || len(WithoutWord(name)) > len(name)-len(word)) {
			t.Errorf("%q is cut into %q, %q and %q", name, before, word, after)
		}
	})
}

// Whatever the paths, no file is taken for two splits, and the splits together are what "all" takes.
func FuzzTake(f *testing.F) {
	for _, paths := range []string{"train/a\ntest/b", "a-train.csv\nval.csv\nvalid.csv", "data/x-00000-of-00001\ndata/y-00000-of-00001", "split=a/1\nsplit=b/2"} {
		f.Add(paths, true)
	}
	f.Fuzz(func(t *testing.T, paths string, areSamples bool) {
		format := &source.Format{Kind: source.Table}
		if areSamples {
			format.Kind = source.Media
		}
		take := func(split protocol.Choice) (files []source.File, _ error) {
			for name := range strings.SplitSeq(paths, "\n") {
				files = append(files, source.File{Path: "/d" + path.Clean("/"+name+"x"), Format: format})
			}
			finder := Finder{Reading: protocol.Reading{Split: split}, Warn: func(string, ...any) {}}
			if err := finder.Mark(files, []string{"/d"}); err != nil {
				return nil, err
			}
			return finder.Take(files, []string{"/d"})
		}
		all, _ := take(protocol.AllSplits)
		counts := make(map[protocol.Choice]int)
		for _, file := range all {
			counts[protocol.Choice(file.Split())]++
		}
		delete(counts, protocol.AllSplits) // these names are the option's own
		delete(counts, protocol.Off)
		for split, count := range counts {
			files, err := take(split)
			if err != nil || len(files) != count || slices.ContainsFunc(files, func(f source.File) bool { return f.Split() != string(split) }) {
				t.Errorf("the split %q has %d files, but taking it gives %v, %v", split, count, files, err)
			}
		}
	})
}
