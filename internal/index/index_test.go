package index_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/internal/index"
	"github.com/flightsrv/flightsrv/internal/must"
)

func newIndex(t testing.TB) (_ *index.Index, dir string) {
	dir = t.TempDir()
	return index.New(dir, slog.New(slog.DiscardHandler)), dir
}

// Each write checks every file, so their number must not grow with that of the writes.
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
	files := func() []string { return must.Get(filepath.Glob(filepath.Join(dir, "[^I]*"))) } // all but the lock
	for i := range len(files()) * 3 {
		file := files()[i/3%len(files())]
		data := append(must.Get(os.ReadFile(file)), 0)
		data[len(data)/2] ^= 4
		if must.Get(0, os.WriteFile(file, data[:[]int{len(data) - 1, len(data) / 2, 0}[i%3]], 0o666)); i%3 == 2 {
			must.Get(0, os.Remove(file))
		}
		if got := x.Get([]string{"key"}); len(got) > 0 && (filepath.Ext(file) == ".sst" || !reflect.DeepEqual(got, fact)) {
			t.Errorf("with %s damaged, it gives %q", file, got)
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
	must.Get(0, os.WriteFile(filepath.Join(dir, "00001.mem"), nil, 0o666))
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

func TestItActsAsAMap(t *testing.T) {
	x, dir := newIndex(t)
	random, want := rand.New(rand.NewPCG(1, 2)), make(map[string][]byte)
	var keys []string
	for i := range 300 {
		keys = append(keys, fmt.Sprint(i)) // some are prefixes of others
	}
	for round := range 12 {
		oldList, _ := os.ReadFile(filepath.Join(dir, "TABLES"))
		batch := make(map[string][]byte)
		for range 1 + random.IntN(200) {
			key := keys[random.IntN(len(keys))]
			if batch[key] = nil; random.IntN(5) > 0 {
				batch[key] = append(fmt.Append(nil, key, " of ", round), make([]byte, random.IntN(150<<10))...)
			}
		}
		x.Put(batch)
		maps.Copy(want, batch)
		maps.DeleteFunc(want, func(_ string, value []byte) bool { return value == nil })
		if round%4 == 3 { // an older release leaves the list as it was
			must.Get(0, os.WriteFile(filepath.Join(dir, "TABLES"), oldList, 0o666))
		}
		if got := x.Get(keys); !maps.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("round %d: got %d values, want %d, or they differ", round, len(got), len(want))
		}
		var last [][]byte
		for _, key := range slices.Backward(slices.Sorted(maps.Keys(want))) {
			if strings.HasPrefix(key, "2") && len(last) < 50 {
				last = append(last, want[key])
			}
		}
		if got := x.Last("2", 50); !slices.EqualFunc(got, last, bytes.Equal) {
			t.Fatalf("round %d: the last %d values differ from the %d wanted", round, len(got), len(last))
		}
	}
}

func TestAReadNeedsOnlyItsOwnTables(t *testing.T) {
	x, dir := newIndex(t)
	values := make(map[string][]byte)
	for i := range 100 {
		values[fmt.Sprintf("%02d", i)] = make([]byte, 200<<10)
	}
	x.Put(values)
	x.Put(map[string][]byte{"00": []byte("new")})
	tables := must.Get(filepath.Glob(filepath.Join(dir, "*.sst")))
	misses := 0
	for _, file := range tables {
		data := must.Get(os.ReadFile(file))
		must.Get(0, os.WriteFile(file, slices.Concat(data[:len(data)-1], []byte{0xff}), 0o666)) // badger.Open would crash
		switch got := x.Get([]string{"00"}); {
		case len(got) == 0:
			misses++
		case string(got["00"]) != "new":
			t.Errorf("with %s damaged, it gives the old value", file)
		}
		must.Get(0, os.WriteFile(file, data, 0o666))
	}
	if len(tables) < 6 || misses < 1 || misses > 2 { // one for each level
		t.Errorf("it needs %d of %d tables", misses, len(tables))
	}
}
