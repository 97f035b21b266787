package convert_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a folder of sources, with the cache inside it.
type fixture struct {
	*testing.T
	dir       string
	converter *convert.Converter
}

// newFixture takes the names and contents of files, in turn.
func newFixture(t *testing.T, files ...string) fixture {
	dir := t.TempDir()
	f := fixture{t, dir, convert.New(must.Get(cache.Open(t.Context(), filepath.Join(dir, "cache"), cache.Options{})), 256<<20)}
	for i := 0; i < len(files); i += 2 {
		f.write(files[i], files[i+1])
	}
	return f
}

func (f fixture) write(name, text string) {
	path := filepath.Join(f.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
		f.Fatal(err)
	}
}

func (f fixture) warm(o convert.Options, sources ...string) (protocol.Description, error) {
	for i, s := range sources {
		sources[i] = filepath.Join(f.dir, s)
	}
	return f.converter.Files(f.Context(), sources, o)
}

// dump reads the parts with the library's Parquet reader, and prints each column.
func (f fixture) dump(d protocol.Description) string {
	values := make([][]string, len(d.Columns))
	for _, url := range d.FileURLs {
		file := must.Get(os.Open(must.Get(storage.LocalPath(url))))
		table := must.Get(pqarrow.ReadTable(f.Context(), file, nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator))
		for i := range values {
			for _, chunk := range table.Column(i).Data().Chunks() {
				for row := range chunk.Len() {
					values[i] = append(values[i], strings.ReplaceAll(chunk.ValueStr(row), array.NullValueStr, "∅"))
				}
			}
		}
		_ = file.Close()
	}
	columns := make([]string, len(values))
	for i, c := range d.Columns {
		columns[i] = fmt.Sprintf("%s:%s=%s", c.Name, c.DType, strings.Join(values[i], "|"))
	}
	return strings.Join(columns, " ")
}

func TestABadOptionIsTheOnlyOneThatItsErrorMentions(t *testing.T) {
	f := newFixture(t, "a.csv", "n\n1\n")
	for option, o := range map[string]convert.Options{
		"dtype":             {DType: "int8"},
		"compression":       {Compression: "lz4"},
		"name":              {Name: "a/b"},
		"shapes":            {Shapes: map[string]schema.Shape{"m": {2}}},
		"types":             {Reading: protocol.Reading{Types: map[string]string{"n": ""}}},
		"skip":              {Reading: protocol.Reading{Skip: new(-1)}},
		"skip_after_header": {Reading: protocol.Reading{SkipAfterHeader: -1}},
		"skip_footer":       {Reading: protocol.Reading{SkipFooter: new(-1)}},
	} {
		_, err := f.warm(o, "a.csv")
		if !errors.Is(err, fault.Invalid) {
			t.Fatalf("%s: got %v", option, err)
		}
		var mentioned string
		for _, span := range fault.TextOf(err) {
			mentioned += span.Option
		}
		if mentioned != option {
			t.Errorf("%s: got %v", option, err)
		}
	}
}

func TestFilesAreFoundInOrder(t *testing.T) {
	f := newFixture(t,
		"d/b.csv", "n\n3\n", "d/a/z.csv", "n\n2\n", "d/a.csv", "n\n1\n", "d/[x].csv", "n\n0\n",
		"d/_SUCCESS", "", "d/.hidden/c.csv", "n\n9\n", "d/README.md", "notes")
	f.write("other/flightsrv.json", `{"format":1}`)
	f.write("other/parts/cached.csv", "n\n9\n")
	f.write("cache/staging/unfinished.csv", "n\n9\n")
	for sources, want := range map[string]string{
		"d": "0|1|2|3", ".": "0|1|2|3", "d/**": "0|1|2|3", "**": "0|1|2|3", "d/**/*.csv": "0|1|2|3", "d/?.csv": "1|3",
		"d/[x].csv": "0", "d/b.csv d/a.csv": "3|1", "d/b.csv d": "3|0|1|2",
	} {
		if got := f.dump(must.Get(f.warm(convert.Options{Name: "n"}, strings.Fields(sources)...))); got != "n:int64="+want {
			t.Errorf("%s: got %s, want %s", sources, got, want)
		}
	}
}

func TestADefaultNameStaysWithItsSource(t *testing.T) {
	f := newFixture(t, "a/train.v1.csv", "n\n1\n", "b/train.csv", "n\n2\n", "copy/train.csv", "n\n1\n", "c/train-0.csv", "n\n3\n")
	none := convert.Options{}
	first := must.Get(f.warm(none, "a/train.v1.csv"))
	if again := must.Get(f.warm(none, "copy/train.csv")); first.Name != "train" || again.ID != first.ID || !again.Cached {
		t.Errorf("the same bytes gave %+v, then %+v", first, again)
	}
	for _, rival := range []string{"b/train.csv", "c/train-*.csv"} {
		if _, err := f.warm(none, rival); !errors.Is(err, fault.NameTaken) {
			t.Errorf("%s: got %v", rival, err)
		}
	}
	f.write("a/train.v1.csv", "n\n4\n")
	if moved := must.Get(f.warm(none, "a/train.v1.csv")); moved.ID == first.ID {
		t.Error("the name did not follow its source")
	}
	must.Get(f.warm(convert.Options{Name: "train"}, "b/train.csv"))
	must.Get(f.warm(none, "b/train.csv"))
}

func TestOptionsArePartOfTheKey(t *testing.T) {
	f := newFixture(t, "a.jsonl", `{"x":[0.5,1]}`)
	ids := make(map[string]bool)
	for _, o := range []convert.Options{{}, {DType: "float32"}, {Shapes: map[string]protocol.Shape{"x": {protocol.Dynamic}}}} {
		ids[must.Get(f.warm(o, "a.jsonl")).ID] = true
	}
	if len(ids) != 3 {
		t.Errorf("three conversions gave %v", ids)
	}
}

// A change here gives the same source another id. If that is meant, raise the version in convert.go.
func TestTheExampleKeepsItsID(t *testing.T) {
	const want = "0fd8716414f126d31435e6737267afaf40480860a2e209d2ce87a96d4b097b4b"
	f := newFixture(t, "figures.jsonl", string(must.Get(os.ReadFile("../examples/figures.jsonl"))))
	if got := must.Get(f.warm(convert.Options{}, "figures.jsonl")).ID; got != want {
		t.Errorf("got %s", got)
	}
	const compressed = "20921dce486d832efc928c67ec03ca5b4cfe1646af6118387c334ef451e84fd4" // which an upgrade of the compressor may change
	if got := must.Get(f.warm(convert.Options{Compression: "zstd"}, "figures.jsonl")).ID; got != compressed {
		t.Errorf("with zstd, got %s", got)
	}
}

func TestALargeTextFileIsConvertedInSegments(t *testing.T) {
	const rows = 9000
	var text strings.Builder
	text.WriteString("n,note\n")
	for n := range rows {
		fmt.Fprintf(&text, "%d,\"%s\n\"\n", n, strings.Repeat("x", 4000))
	}
	f := newFixture(t, "a.csv", text.String()+"1e39,last\n")
	var last protocol.Progress
	d := must.Get(f.warm(convert.Options{Progress: func(p protocol.Progress) { last = p }}, "a.csv"))
	if d.Rows != rows+1 || len(d.FileURLs) != 3 || d.Columns[0].DType != "float64" {
		t.Errorf("got %+v", d)
	}
	if last.Stage != protocol.Converting || last.Rows != d.Rows || last.Done != last.Total {
		t.Errorf("progress ended at %+v", last)
	}
	if _, err := f.warm(convert.Options{DType: "float32"}, "a.csv"); err == nil || !strings.Contains(err.Error(), "row 9000: 1e+39") {
		t.Errorf("got %v", err)
	}
}

func TestASlowRequestDoesNotTakeTheNameFromALaterOne(t *testing.T) {
	f := newFixture(t, "old.csv", "n\n1\n", "new.csv", "n\n1\n2\n")
	var later protocol.Description
	var warning string
	overtake := sync.OnceFunc(func() { later = must.Get(f.warm(convert.Options{Name: "d", Pin: true}, "new.csv")) })
	slow := must.Get(f.warm(convert.Options{Name: "d", Pin: true, Progress: func(protocol.Progress) { overtake() }, Warn: func(m protocol.Text) { warning = m.String() }}, "old.csv"))
	named := must.Get(must.Get(cache.Open(t.Context(), filepath.Join(f.dir, "cache"), cache.Options{})).Inspect(t.Context(), "d"))
	if named.ID != later.ID || !named.Pinned || slow.Name != "" || slow.Pinned || !strings.Contains(warning, "a later request") {
		t.Errorf("the name has %+v, and the slow request got %+v and %q", named, slow, warning)
	}
}

// A second write through a mapping leaves the file's times as they are, so only a hash shows it.
func TestAWriteThroughAMappingIsNoticed(t *testing.T) {
	for _, isReused := range []bool{false, true} {
		f := newFixture(t, "a.csv", "n\n1\n", "b.csv", "n\n2\n")
		if isReused {
			must.Get(f.warm(convert.Options{Name: "first"}, "a.csv"))
		}
		file := must.Get(os.OpenFile(filepath.Join(f.dir, "a.csv"), os.O_RDWR, 0))
		mapped := must.Get(unix.Mmap(int(file.Fd()), 0, 4, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
		mapped[2] = '1'
		change := sync.OnceFunc(func() { mapped[2] = '7' })
		_, err := f.warm(convert.Options{Progress: func(p protocol.Progress) {
			if p.Stage == protocol.Scanning {
				change()
			}
		}}, "a.csv", "b.csv")
		if !errors.Is(err, storage.ErrChanged) {
			t.Errorf("with reuse %t, got %v", isReused, err)
		}
		must.Get(0, errors.Join(unix.Munmap(mapped), file.Close()))
	}
}

func TestAFileThatGrowsAfterItIsListedIsNotCut(t *testing.T) {
	f := newFixture(t, "a.csv", "n\n1\n2")
	grow := func(context.Context, cache.Key) error {
		f.write("a.csv", "n\n1\n2345\n6\n")
		return nil
	}
	if _, err := f.warm(convert.Options{Claim: grow}, "a.csv"); !errors.Is(err, storage.ErrChanged) {
		t.Errorf("got %v", err)
	}
	if got := f.dump(must.Get(f.warm(convert.Options{}, "a.csv"))); got != "n:int64=1|2345|6" {
		t.Errorf("got %s", got)
	}
}

func TestSQLiteURLsFollowSQLAlchemy(t *testing.T) {
	f := newFixture(t, "a.csv", "n\n1\n")
	t.Chdir(f.dir)
	for url, want := range map[string]error{
		"sqlite:///a.csv": nil, "sqlite:///" + f.dir + "/a.csv": nil, "sqlite://" + f.dir + "/a.csv": fault.NotFound, "sqlite:a.csv": fault.Invalid,
	} {
		if _, err := f.converter.Files(t.Context(), []string{url}, convert.Options{}); !errors.Is(err, want) || (err != nil && !strings.Contains(err.Error(), "four slashes")) {
			t.Errorf("%s: got %v, want %v", url, err, want)
		}
	}
}

func TestOptionsAreCheckedWithoutASource(t *testing.T) {
	for options, isValid := range map[string]bool{
		`{"types":{"a":"decimal(5,2)"}}`: true, `{"types":{"a":"decimal128(5, 2)junk"}}`: false, `{"types":{"a":"timestamp[us, tz=UTC]"}}`: true,
		`{"format":"json"}`: true, `{"format":"jsonl"}`: true, `{"format":"parquet"}`: false, `{"quote":"single"}`: false, `{"exclude":"["}`: false,
	} {
		var o convert.Options
		must.Get(0, protocol.Decode([]byte(options), &o.Reading))
		if err := o.Check(); (err == nil) != isValid || (err != nil && !errors.Is(err, fault.Invalid)) {
			t.Errorf("%s: got %v", options, err)
		}
	}
}
