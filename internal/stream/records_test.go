package stream

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/protocol"
)

// newNullableTable caches a dataset "d" with twelve narrow columns, some with nulls, and two other columns.
func newNullableTable(t *testing.T, parts, rows int, compression string, disk int64) (*cache.Cache, []string) {
	random := rand.New(rand.NewPCG(1, 2))
	orNull := func(value any) any { return []any{"null", value}[min(random.IntN(6), 1)] }
	return cacheLines(t, parts, rows, compression, disk, func(row int) string {
		line := fmt.Sprintf(`{"id":%d,"b":%v,"c":%t,"d":%d,"n":%v,"x":%v,"flag":%v,"word":"w%d","list":[1%s]`, row, random.Float64(), random.IntN(2) == 0,
			random.IntN(100), orNull(random.IntN(9)), orNull(random.Float64()), orNull(random.IntN(2) == 0), random.IntN(5), strings.Repeat(",7", random.IntN(9)))
		for i := range 5 {
			line += fmt.Sprintf(`,"k%d":%d`, i, random.Int64())
		}
		return line + "}"
	})
}

// byRows returns a Loader that copies even a tiny table by rows, on any file system.
func byRows(t *testing.T, c *cache.Cache) *Loader {
	l := newLoader(t, c, 1<<30)
	l.records.minBytes, l.records.isDisk = 0, func(string) bool { return true }
	return l
}

// byColumns returns what a request must give.
func byColumns(t *testing.T, c *cache.Cache, r protocol.Request) []byte {
	l := New(c, 1<<30)
	defer l.Close()
	l.DisableCopiesByRows()
	return must.Get(bytesOf(t, l, r))
}

func request(keys string) protocol.Request {
	if !strings.Contains(keys, `"mix"`) {
		keys += `,"dataset":"d"`
	}
	return must.Get(protocol.ParseRequest([]byte("{" + keys + "}")))
}

// settled reads a stream inside synctest, and lets the copying finish after each batch. Then it calls between, if set.
func settled(t *testing.T, l *Loader, r protocol.Request, between func(batches int) error) (sent []byte, err error) {
	batches := 0
	err = l.Stream(t.Context(), r, sinkFunc(func(b Batch) error {
		sent = append(append(sent, b.Header...), b.Body...)
		copy(b.Body, bytes.Repeat([]byte{0xa5}, len(b.Body)))
		b.Release()
		if synctest.Wait(); between != nil {
			batches++
			return between(batches)
		}
		return nil
	}))
	return sent, err
}

func recordFiles(l *Loader) (files []*recordFile) {
	l.records.mu.Lock()
	defer l.records.mu.Unlock()
	for _, c := range l.records.all {
		if f := c.file.Load(); f != nil {
			files = append(files, f)
		}
	}
	return files
}

func rowsReadByColumns(l *Loader) (rows int64) {
	for _, c := range l.records.all {
		rows += c.rowsRead.Load()
	}
	return rows
}

func TestRecordsChangeNoByte(t *testing.T) {
	const mix = `"mix":[{"dataset":"d","weight":1},{"dataset":"d","weight":2,"filter":"d < 70"}]`
	for _, compression := range []string{"none", "zstd"} {
		c, _ := newNullableTable(t, 5, 300, compression, 0)
		for _, keys := range []string{
			`"batch_size":37`,
			`"batch_size":14,"shards":3,"shard":2,"remainder":"mask","row_index":true,"batches":{"start":3,"stride":2}`,
			`"batch_size":20,"columns":["x","c","flag","n"]`,
			`"batch_size":15,"filter":"id < 700","transforms":[{"cast":{"d":"float32","n":"int8","x":"float16"}}],"pad":{"list":{}}`,
			`"batch_size":33,"transforms":[{"cast":{"n":"int16"}},{"fill_nulls":{"n":-1,"x":0,"flag":true}}]`,
			`"batch_size":33,"transforms":[{"encode":{"n":{},"d":{},"word":{}}}]`,
			`"batch_size":29,"shuffle_window":50000,"epoch_length":3000`,
			`"batch_size":16,"ngram":{"length":3}`,
			`"max_tokens":{"column":"list","budget":200}`,
			`"batch_size":41,"row_index":true,` + mix,
			`"batch_size":41,"transforms":[{"fill_nulls":{"x":2.5}},{"encode":{"n":{}}}],` + mix,
		} {
			r := request(keys)
			want := byColumns(t, c, r)
			synctest.Test(t, func(t *testing.T) {
				l := byRows(t, c)
				first := must.Get(settled(t, l, r, nil))
				read := rowsReadByColumns(l)
				if !bytes.Equal(first, want) || !bytes.Equal(must.Get(bytesOf(t, l, r)), want) {
					t.Errorf("%s, with %s: other bytes", keys, compression)
				}
				if len(recordFiles(l)) != 1 || rowsReadByColumns(l) != read {
					t.Errorf("%s, with %s: the second epoch was not read from one copy", keys, compression)
				}
			})
		}
	}
}

func TestAMixOfAlikeAndUnlikeTablesChangesNoByte(t *testing.T) {
	c, _ := newNullableTable(t, 1, 10, "none", 0)
	for i, line := range []string{
		`{"a":%d,"b":%d.5,"c":true,"d":%v}`,
		`{"a":-%d,"b":%d.25,"c":false,"d":%v}`,
		`{"a":%d.5,"b":%d.5,"c":true,"d":%v}`,  // another type
		`{"b":%d.5,"a":%d,"c":true,"d":%v}`,    // another order
		`{"a":%d,"b":%d.5,"c":true,"d":7%.0s}`, // no nulls
	} {
		var text bytes.Buffer
		for row := range 200 + 50*i {
			fmt.Fprintf(&text, line+"\n", row+1, 3*row, []string{"null", "4", "5"}[row%3])
		}
		path := filepath.Join(t.TempDir(), "rows.jsonl")
		must.Get(0, os.WriteFile(path, text.Bytes(), 0o666))
		must.Get(convert.New(c, 1<<30).Files(t.Context(), []string{path}, convert.Options{Name: fmt.Sprint("t", i)}))
	}
	for other := 1; other < 5; other++ {
		for _, keys := range []string{`"batch_size":2`, `"batch_size":45,"row_index":true,"transforms":[{"fill_nulls":{"d":-1}}]`} {
			r := request(fmt.Sprintf(`%s,"epoch_length":1200,"mix":[{"dataset":"t0","weight":1},{"dataset":"t%d","weight":2}]`, keys, other))
			want := byColumns(t, c, r)
			synctest.Test(t, func(t *testing.T) {
				l := byRows(t, c)
				if got, err := settled(t, l, r, nil); err != nil || !bytes.Equal(got, want) || len(recordFiles(l)) != 2 || rowsReadByColumns(l) > 600 {
					t.Errorf("t%d, with %s: %v, other bytes, or %d rows from columns", other, keys, err, rowsReadByColumns(l))
				}
			})
		}
	}
}

func TestShardsAndWorkersShareOneCopy(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	c, _ := newNullableTable(t, 3, 5000, "none", 0)
	l := byRows(t, c)
	for _, scratch := range []int64{1 << 27, 1 << 20} { // the smaller one is borrowed for each batch
		l.scratch = newScratchPool(scratch)
		var streams errgroup.Group
		for shard := range 4 {
			r := request(fmt.Sprintf(`"batch_size":2000,"epoch_length":150000,"shards":4,"shard":%d`, shard))
			want := byColumns(t, c, r)
			streams.Go(func() error {
				got, err := bytesOf(t, l, r)
				if err == nil && !bytes.Equal(got, want) {
					return fmt.Errorf("shard %d differs", shard)
				}
				return err
			})
		}
		err := streams.Wait()
		if l.records.fillers.Wait(); err != nil || len(recordFiles(l)) != 1 || l.Usage().Batches != 0 {
			t.Errorf("%v, with %d copies and %+v", err, len(recordFiles(l)), l.Usage())
		}
	}
}

func TestPreloadCopiesByRows(t *testing.T) {
	for _, compression := range []string{"none", "zstd"} {
		c, _ := newNullableTable(t, 20, 20, compression, 0)
		l, r := byRows(t, c), request(`"batch_size":10`)
		must.Get(l.Preload(t.Context(), "d", func(int64) {}))
		if !bytes.Equal(must.Get(bytesOf(t, l, r)), byColumns(t, c, r)) || len(recordFiles(l)) != 1 || rowsReadByColumns(l) != 0 {
			t.Errorf("%s: other bytes, or %d rows from columns", compression, rowsReadByColumns(l))
		}
	}
}

func TestACopyByRowsIsMadeAfterItsFolderWasDeleted(t *testing.T) {
	c, _ := newNullableTable(t, 2, 100, "none", 0)
	l := byRows(t, c)
	must.Get(l.copies.Limit())
	must.Get(0, os.RemoveAll(l.copies.Dir()))
	if must.Get(l.Preload(t.Context(), "d", func(int64) {})); len(recordFiles(l)) != 1 {
		t.Error("no copy was made")
	}
}

func TestWhenNoCopyByRowsIsMade(t *testing.T) {
	errLeft := errors.New("the reader has left")
	for name, test := range map[string]struct {
		keys    string
		disk    int64
		prepare func(l *Loader, dir string)
		leaveAt int
	}{
		"in stored order": {keys: `,"shuffle":false`},
		"rows by index":   {keys: `,"rows":[` + strings.Repeat("5,", 600) + `1]`},
		"three columns":   {keys: `,"columns":["id","b","c","word"]`},
		"a short epoch":   {keys: `,"batches":{"count":15}`},
		"a narrow filter": {keys: `,"filter":"d < 15"`},
		"a look":          {leaveAt: recordsBeginAfter},
		"beyond the disk": {disk: 50_000},
		"beyond the RAM":  {prepare: func(l *Loader, _ string) { l.ram = 200_000 }},
		"no spare memory": {prepare: func(l *Loader, _ string) { l.Spare(l.buffers.size / 4) }},
		"no local disk":   {prepare: func(l *Loader, _ string) { l.records.isDisk = func(string) bool { return false } }},
		"a full disk":     {prepare: func(l *Loader, _ string) { l.records.freeDisk = func(string) int64 { return 200_000 } }},
		"no folder":       {prepare: func(_ *Loader, dir string) { must.Get(0, os.WriteFile(filepath.Join(dir, "decompressed"), nil, 0o666)) }},
	} {
		c, _ := newNullableTable(t, 2, 500, "none", test.disk)
		r := request(`"batch_size":10` + test.keys)
		want := byColumns(t, c, r)
		synctest.Test(t, func(t *testing.T) {
			l := byRows(t, c)
			if dir, _ := c.CopyDir(); test.prepare != nil {
				test.prepare(l, dir)
			}
			got, err := settled(t, l, r, func(batches int) error {
				if batches == test.leaveAt {
					return errLeft
				}
				return nil
			})
			if !errors.Is(err, errLeft) && (err != nil || !bytes.Equal(got, want)) {
				t.Errorf("%s: %v, or other bytes", name, err)
			}
			if l.Usage().Copies != 0 || len(recordFiles(l)) != 0 {
				t.Errorf("%s: a copy was made", name)
			}
		})
	}
}

func TestABadCopyByRowsChangesNoByte(t *testing.T) {
	c, _ := newNullableTable(t, 2, 500, "none", 0)
	r := request(`"batch_size":10`)
	want := byColumns(t, c, r)
	for name, harm := range map[string]func(f *recordFile) error{
		"emptied":       func(f *recordFile) error { return f.file.Truncate(0) },
		"cut by a byte": func(f *recordFile) error { return f.file.Truncate(int64(len(f.mapping.Data) - 2)) },
		"decayed": func(f *recordFile) error {
			time.Sleep(recheckAfter)
			_, err := f.file.WriteAt([]byte("decay"), 500)
			f.written.Store(f.modTime()) // as a failing disk leaves it
			return err
		},
		"overwritten": func(f *recordFile) (err error) {
			for before := f.modTime(); err == nil && f.modTime() == before; { // a file's time moves in ticks
				_, err = f.file.WriteAt([]byte("other"), 500)
			}
			return err
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := byRows(t, c)
			must.Get(settled(t, l, r, nil))
			must.Get(0, harm(recordFiles(l)[0]))
			for _, copies := range []int{0, 1} { // it is made again, but not at once
				if got, err := settled(t, l, r, nil); err != nil || !bytes.Equal(got, want) || len(recordFiles(l)) != copies {
					t.Errorf("%s: %v, other bytes, or not %d copies", name, err, copies)
				}
				time.Sleep(recordsYield)
			}
		})
	}
}

func TestAPartThatGoesBadIsNotCopied(t *testing.T) {
	for name, spoil := range map[string]func(path string, good []byte) error{
		"cut":         func(path string, good []byte) error { return os.Truncate(path, int64(len(good)/8)) },
		"overwritten": func(path string, good []byte) error { return os.WriteFile(path, make([]byte, len(good)), 0o666) },
	} {
		for _, after := range []int{1, recordsBeginAfter, recordsBeginAfter + 1} {
			c, parts := newNullableTable(t, 3, 200, "none", 0)
			r, good := request(`"batch_size":20`), must.Get(os.ReadFile(parts[1]))
			want := byColumns(t, c, r)
			synctest.Test(t, func(t *testing.T) {
				l := byRows(t, c)
				got, err := settled(t, l, r, func(batches int) error {
					if batches == after {
						return spoil(parts[1], good)
					}
					return nil
				})
				if (err != nil && !errors.Is(err, fault.Damaged)) || !bytes.HasPrefix(want, got) {
					t.Errorf("%s after %d batches: %v, or other bytes", name, after, err)
				}
				must.Get(0, os.WriteFile(parts[1], good, 0o666))
				if got, err := settled(t, l, r, nil); err != nil || !bytes.Equal(got, want) {
					t.Errorf("%s after %d batches, and mended: %v, or other bytes", name, after, err)
				}
			})
		}
	}
}

// The copier finds this damage first, since the stream does not read the column.
func TestDamageToAnotherColumnOnlyStopsTheCopy(t *testing.T) {
	c, parts := newNullableTable(t, 1, 500, "none", 0)
	r, data := request(`"batch_size":10,"transforms":[{"drop":["id"]}]`), must.Get(os.ReadFile(parts[0]))
	want := byColumns(t, c, r)
	data[200] ^= 1
	must.Get(0, os.WriteFile(parts[0], data, 0o666))
	synctest.Test(t, func(t *testing.T) {
		l := byRows(t, c)
		if got, err := settled(t, l, r, nil); err != nil || !bytes.Equal(got, want) || l.Usage().Copies != 0 {
			t.Errorf("%v, other bytes, or %+v", err, l.Usage())
		}
	})
}

func TestACopyByRowsHasNoNameAndGoesWhenItIsNotNeeded(t *testing.T) {
	for name, act := range map[string]func(*testing.T, *Loader){
		"unused":    func(*testing.T, *Loader) { time.Sleep(recordsExpire) },
		"full disk": func(_ *testing.T, l *Loader) { l.records.freeDisk = func(string) int64 { return 1000 } },
		"deleted":   func(t *testing.T, l *Loader) { must.Get(l.cache.Remove(t.Context(), "d")) },
	} {
		c, _ := newNullableTable(t, 2, 100, "none", 0)
		dir, _ := c.CopyDir()
		synctest.Test(t, func(t *testing.T) {
			l := byRows(t, c)
			must.Get(settled(t, l, request(`"batch_size":10`), nil))
			f := recordFiles(l)[0]
			if l.UnmapDeleted(); l.Usage().Copies != 200*f.recordSize || len(must.Get(filepath.Glob(dir+"/*/*/*"))) > 0 {
				t.Errorf("%+v, or a file is visible", l.Usage())
			}
			act(t, l)
			if l.UnmapDeleted(); l.Usage().Copies != 0 || f.mapping.Data != nil {
				t.Errorf("%s: %+v", name, l.Usage())
			}
		})
	}
}

func TestCopiesOfBlocksTakeTheRoomOfACopyByRows(t *testing.T) {
	const disk = 300_000
	c, _ := newNullableTable(t, 2, 500, "zstd", disk)
	r := request(`"batch_size":10`)
	want := byColumns(t, c, r)
	synctest.Test(t, func(t *testing.T) {
		l := byRows(t, c)
		got, err := settled(t, l, r, func(batches int) error {
			if batches != 50 {
				return nil
			} else if len(recordFiles(l)) != 1 {
				return errors.New("no copy by rows was made")
			}
			other := l.copies.NewReader()
			defer other.Close()
			item := must.Get(l.findBlocks(t.Context(), must.Get(l.Planner.Open(t.Context(), "d")).ColumnGroups[0], 0))[0].copy
			return other.Hold(t.Context(), []*blockcache.Item{{Name: "other", Size: disk - l.Usage().Copies + 1, Fetch: item.Fetch}})
		})
		if err != nil || !bytes.Equal(got, want) || len(recordFiles(l)) != 0 || l.Usage().Copies > disk {
			t.Errorf("%v, other bytes, or %+v", err, l.Usage())
		}
	})
}
