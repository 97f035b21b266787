package stream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newDataset caches the dataset "d", and returns the paths of its parts: one for each file.
func newDataset(t *testing.T, parts, rows int) (*cache.Cache, []string) {
	return newStoredAs(t, parts, rows, "none", 0)
}

func newStoredAs(t *testing.T, parts, rows int, compression string, disk int64) (*cache.Cache, []string) {
	return cacheLines(t, parts, rows, compression, disk, func(i int) string {
		return fmt.Sprintf(`{"id":%d,"pair":[%d,0.5],"words":["%s",null]}`, i, i, strings.Repeat("w", i%9))
	})
}

func cacheLines(t testing.TB, parts, rows int, compression string, disk int64, line func(row int) string) (*cache.Cache, []string) {
	dir := t.TempDir()
	for file := range parts {
		var text bytes.Buffer
		for i := file * rows; i < (file+1)*rows; i++ {
			fmt.Fprintln(&text, line(i))
		}
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%d.jsonl", file)), text.Bytes(), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	c := must.Get(cache.Open(t.Context(), t.TempDir(), cache.Options{DiskDir: t.TempDir(), Disk: disk}))
	var paths []string
	for _, url := range must.Get(convert.New(c, 1<<30).Files(t.Context(), []string{dir}, convert.Options{Name: "d", Compression: compression})).FileURLs {
		paths = append(paths, must.Get(storage.LocalPath(url)))
	}
	return c, paths
}

func partsOf(t *testing.T, l *Loader) []cache.Part {
	return must.Get(l.cache.LoadManifest(t.Context(), must.Get(l.Planner.Open(t.Context(), "d")).Dataset)).Groups[0].Parts
}

type sinkFunc func(Batch) error

func (sinkFunc) Await(wait func() error) error { return wait() }
func (sinkFunc) Begin(*Prepared) error         { return nil }
func (f sinkFunc) Send(b Batch) error          { return f(b) }

// read returns the bytes of a stream. It calls between, if set, after each batch.
func read(ctx context.Context, l *Loader, batchSize int, between func()) (sent []byte, err error) {
	err = l.Stream(ctx, protocol.Request{Dataset: "d", BatchSize: batchSize}, sinkFunc(func(b Batch) error {
		sent = append(append(sent, b.Header...), b.Body...)
		for i := range b.Body { // so that a byte that the next batch fails to set shows
			b.Body[i] = byte(rand.Int())
		}
		b.Release()
		if between != nil {
			between()
		}
		return nil
	}))
	return sent, err
}

func newLoader(t testing.TB, c *cache.Cache, memory int64) *Loader {
	l := New(c, memory)
	t.Cleanup(l.Close)
	return l
}

func TestEveryByteOfAPartIsChecked(t *testing.T) {
	for _, compression := range []string{"none", "zstd"} {
		t.Run(compression, func(t *testing.T) { flipEveryByte(t, compression) })
	}
}

func flipEveryByte(t *testing.T, compression string) {
	c, parts := newStoredAs(t, 1, 12, compression, 0)
	good, file := must.Get(os.ReadFile(parts[0])), must.Get(os.OpenFile(parts[0], os.O_WRONLY, 0))
	defer file.Close()
	for i, b := range good {
		must.Get(file.WriteAt([]byte{b ^ 1<<(i%8)}, int64(i)))
		l := New(c, 1<<20)
		if _, err := read(t.Context(), l, 12, nil); !errors.Is(err, fault.Damaged) || !strings.Contains(err.Error(), filepath.Base(parts[0])) {
			t.Fatalf("with byte %d of %d flipped: %v", i, len(good), err)
		}
		l.Close()
		must.Get(file.WriteAt([]byte{b}, int64(i)))
	}
}

func TestAPartCutShortDuringAStream(t *testing.T) {
	for _, size := range []int64{0, 100, 50_000} {
		c, parts := newDataset(t, 1, 2000)
		l := newLoader(t, c, 1<<20)
		want := must.Get(read(t.Context(), l, 500, nil))
		got, err := read(t.Context(), l, 500, func() { _ = os.Truncate(parts[0], size) })
		if !errors.Is(err, fault.Damaged) || !strings.Contains(err.Error(), filepath.Base(parts[0])) || !bytes.HasPrefix(want, got) {
			t.Errorf("cut to %d bytes: %v", size, err)
		}
	}
}

func TestAChangedPartIsCheckedAgain(t *testing.T) {
	c, parts := newDataset(t, 1, 100)
	l, good := newLoader(t, c, 1<<20), must.Get(os.ReadFile(parts[0]))
	want := must.Get(read(t.Context(), l, 10, nil))
	bad := bytes.Clone(good)
	bad[200]++
	for i, data := range [][]byte{bad, good} {
		if err := errors.Join(os.WriteFile(parts[0], data, 0o666), os.Chtimes(parts[0], time.Time{}, time.Unix(int64(i), 0))); err != nil {
			t.Fatal(err)
		}
		if got, err := read(t.Context(), l, 10, nil); errors.Is(err, fault.Damaged) != (i == 0) || !bytes.HasPrefix(want, got) {
			t.Errorf("version %d: %v", i, err)
		}
	}
}

func TestMemoryAndOtherStreamsNeverChangeAByte(t *testing.T) {
	c, _ := newDataset(t, 30, 20)
	want := must.Get(read(t.Context(), newLoader(t, c, 1<<30), 16, nil))
	small := newLoader(t, c, 16<<10) // room for two parts and three bodies
	var streams errgroup.Group
	for range 8 {
		streams.Go(func() error {
			got, err := read(t.Context(), small, 16, nil)
			if err == nil && !bytes.Equal(got, want) {
				return errors.New("the stream differs")
			}
			return err
		})
	}
	if err := streams.Wait(); err != nil {
		t.Error(err)
	}
	if _, err := read(t.Context(), small, 600, nil); !errors.Is(err, fault.TooLarge) {
		t.Errorf("a batch beyond the budget gave %v", err)
	}
}

func TestBodiesThatAreNeverSent(t *testing.T) {
	c, _ := newDataset(t, 1, 1000)
	synctest.Test(t, func(t *testing.T) {
		l := newLoader(t, c, 16<<10)
		ctx, vanish := context.WithCancel(t.Context())
		held, stalled := make(chan Batch, 1000), make(chan error)
		for _, count := range []int64{1, 1, 1000} { // a last batch counts like any other
			go func() {
				request := protocol.Request{Dataset: "d", BatchSize: 1, Batches: protocol.Batches{Count: &count}}
				stalled <- l.Stream(ctx, request, sinkFunc(func(b Batch) error {
					held <- b
					return nil
				}))
			}()
			synctest.Wait()
		}
		if len(held) != 3 {
			t.Errorf("three streams hold %d batches, on a budget for 3", len(held))
		}
		if _, err := read(t.Context(), l, 1, nil); !errors.Is(err, fault.Busy) {
			t.Errorf("a stream behind stalled ones gave %v", err)
		}
		vanish()
		for range 3 {
			if err := <-stalled; !errors.Is(err, context.Canceled) {
				t.Errorf("a stalled stream gave %v", err)
			}
		}
		(<-held).Release() // late, as a transport may be
		if !l.buffers.memory.TryAcquire(12<<10) || l.buffers.memory.TryAcquire(1) {
			t.Error("the budget is not back where it began")
		}
	})
}

func countMapped(l *Loader) (n int) {
	l.mapped.RemoveIf(func(*mappedPart) bool { n++; return false })
	return n
}

func TestUnmapDeletedKeepsThePartsThatRemain(t *testing.T) {
	c, parts := newDataset(t, 3, 10)
	l := newLoader(t, c, 1<<30)
	must.Get(read(t.Context(), l, 30, nil))
	must.Get(0, os.Remove(parts[1]))
	if l.UnmapDeleted(); countMapped(l) != 2 {
		t.Errorf("%d parts are mapped", countMapped(l))
	}
}

func TestPreloadChecksEveryPageAhead(t *testing.T) {
	c, parts := newDataset(t, 2, 100)
	l := New(c, 1<<30)
	defer l.Close()
	var read atomic.Int64
	must.Get(l.Preload(t.Context(), "d", func(bytes int64) { read.Add(bytes) }))
	stored := partsOf(t, l)
	if want := stored[0].Blocks[0].Size + stored[1].Blocks[0].Size; read.Load() != want || countMapped(l) != 2 {
		t.Errorf("it read %d of %d bytes, and keeps %d parts mapped", read.Load(), want, countMapped(l))
	}

	data := must.Get(os.ReadFile(parts[1]))
	data[bytes.Index(data, []byte("wwwwwwww"))] ^= 1
	must.Get(0, errors.Join(os.Remove(parts[1]), os.WriteFile(parts[1], data, 0o666)))
	if _, err := l.Preload(t.Context(), "d", func(int64) {}); !errors.Is(err, fault.Damaged) {
		t.Errorf("with a flipped bit: %v", err)
	}
}

func TestAPartThatIsDamagedAndMendedBetweenTwoBatches(t *testing.T) {
	c, parts := newDataset(t, 1, 100)
	l, good := newLoader(t, c, 1<<20), must.Get(os.ReadFile(parts[0]))
	want := must.Get(read(t.Context(), l, 10, nil))
	got, err := read(t.Context(), l, 10, sync.OnceFunc(func() {
		bad := bytes.ReplaceAll(good, []byte("w"), []byte("v"))
		must.Get(0, errors.Join(os.WriteFile(parts[0], bad, 0), os.WriteFile(parts[0]+".new", good, 0o666), os.Rename(parts[0]+".new", parts[0])))
	}))
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("%v, or other bytes", err)
	}
}

func TestAWriteToOneOfManyPartsIsNoticed(t *testing.T) {
	c, parts := newDataset(t, 3*manyFiles, 50)
	synctest.Test(t, func(t *testing.T) {
		l := newLoader(t, c, 1<<20)
		want := must.Get(read(t.Context(), l, 100, nil))
		got, err := read(t.Context(), l, 100, sync.OnceFunc(func() {
			bad := bytes.ReplaceAll(must.Get(os.ReadFile(parts[0])), []byte("w"), []byte("v"))
			must.Get(0, errors.Join(os.WriteFile(parts[0], bad, 0), backdate(parts[0])))
			time.Sleep(statInterval) // on synctest's clock
		}))
		if !errors.Is(err, fault.Damaged) || !bytes.HasPrefix(want, got) {
			t.Errorf("%v, or other bytes", err)
		}
	})
}

func TestHugePagesAreForAllColumnsOfADatasetThatFitsHalfTheRAM(t *testing.T) {
	c, _ := newTable(t, 2, 100)
	size := must.Get(newLoader(t, c, 1<<30).Planner.Open(t.Context(), "d")).FileBytes
	stream := func(keys string) func(*Loader) {
		return func(l *Loader) {
			must.Get(bytesOf(t, l, must.Get(protocol.ParseRequest([]byte(`{"dataset":"d","batch_size":4`+keys+`}`)))))
		}
	}
	preload := func(l *Loader) { must.Get(l.Preload(t.Context(), "d", func(int64) {})) }
	for name, use := range map[string]struct {
		read func(*Loader)
		ram  int64
		huge bool
	}{
		"all columns":                {stream(``), 2 * size, true},
		"all columns, in less RAM":   {stream(``), 2*size - 1, false},
		"the columns of a bulk":      {stream(`,"columns":["a","b","c","d"]`), 2 * size, false},
		"a column that only filters": {stream(`,"filter":"d >= 0","transforms":[{"drop":["d"]}]`), 2 * size, false},
		"a preload":                  {preload, 2 * size, true},
		"a preload, in less RAM":     {preload, 2*size - 1, false},
	} {
		l := newLoader(t, c, 1<<30)
		l.ram = use.ram
		use.read(l)
		for _, part := range partsOf(t, l) {
			if p, _ := l.mapped.Get(part.SHA256); p.huge.Load() != use.huge {
				t.Errorf("%s: huge pages should be %t", name, use.huge)
			}
		}
	}
}

// meddler acts while a batch is being gathered.
type meddler struct {
	sinkFunc
	act func()
}

func (m meddler) Place([]byte, int) []byte {
	m.act()
	return nil
}

func TestAStreamThatEndsBetweenTwoTriesReportsNoDamage(t *testing.T) {
	c, parts := newDataset(t, 1, 10)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	l := newLoader(t, c, 1<<20)
	l.scratch = newScratchPool(2) // so that each try has to wait for one
	sink := meddler{act: func() { must.Get(0, backdate(parts[0])); leave() }}
	if err := l.Stream(ctx, protocol.Request{Dataset: "d"}, sink); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
