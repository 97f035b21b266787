package index_test

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/internal/index"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newIndex(t *testing.T) (_ *index.Index, dir string) {
	dir = t.TempDir()
	return index.New(dir, slog.New(slog.DiscardHandler)), dir
}

// Each call opens and checks every file, so their number must not grow with that of the writes.
func TestSmallWritesDoNotPileUpFiles(t *testing.T) {
	const writes = 24
	x, dir := newIndex(t)
	for i := range writes {
		x.Put(map[string][]byte{fmt.Sprintf("job %02d", i): []byte("value")})
	}
	if left, _ := os.ReadDir(dir); len(left) > 24 || len(x.Last("", 2*writes)) != writes {
		t.Errorf("%d files hold %d values", len(left), len(x.Last("", 2*writes)))
	}
}

func TestItOutlivesAnyDamage(t *testing.T) {
	x, dir := newIndex(t)
	fact := map[string][]byte{"key": []byte("value")}
	x.Put(fact)
	files := func() []string { return must(filepath.Glob(filepath.Join(dir, "[^I]*"))) } // all but the lock
	for i := range len(files()) * 3 {
		file := files()[i/3%len(files())]
		data := append(must(os.ReadFile(file)), 0)
		data[len(data)/2] ^= 4
		if must(0, os.WriteFile(file, data[:[]int{len(data) - 1, len(data) / 2, 0}[i%3]], 0o666)); i%3 == 2 {
			must(0, os.Remove(file))
		}
		if got := x.Get([]string{"key"}); len(got) > 0 {
			t.Errorf("with %s damaged, it still gives %q", file, got)
		}
		if x.Put(fact); !reflect.DeepEqual(x.Get([]string{"key"}), fact) {
			t.Errorf("with %s damaged, it is not rebuilt", file)
		}
	}
}

// A writer that is killed leaves the log of its memtable.
func TestItIsEmptiedAfterAKill(t *testing.T) {
	x, dir := newIndex(t)
	x.Put(map[string][]byte{"before": {1}})
	must(0, os.WriteFile(filepath.Join(dir, "00001.mem"), nil, 0o666))
	x.Put(map[string][]byte{"after": {2}})
	if got := x.Get([]string{"before", "after"}); !reflect.DeepEqual(got, map[string][]byte{"after": {2}}) {
		t.Errorf("got %v", got)
	}
}

func TestAWriteOverBadgersLimits(t *testing.T) {
	x, dir := newIndex(t)
	values := map[string][]byte{"too large": make([]byte, 2<<20), strings.Repeat("too long", 10_000): []byte("value")}
	for i := range 24 { // more than a transaction holds, and than a memtable
		values[fmt.Sprint("fits ", i)] = make([]byte, 256<<10)
	}
	x.Put(values)
	if got := x.Get(slices.Collect(maps.Keys(values))); len(got) != 24 || len(got["fits 0"]) != 256<<10 {
		t.Errorf("it has %d values", len(got))
	}
	logs, _ := filepath.Glob(filepath.Join(dir, "*.vlog"))
	for _, log := range logs {
		if info, err := os.Stat(log); err != nil || info.Size() > 100 {
			t.Errorf("the value log, which nothing collects, has grown: %v, %v", info, err)
		}
	}
}
