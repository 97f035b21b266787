package pages

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"

	"github.com/flightsrv/flightsrv/internal/must"
)

// lender lends memory up to a limit, to one column.
type lender struct{ free, loans int64 }

func (l *lender) resources(ahead int) Resources {
	return Resources{Ahead: slices.Repeat([]int{ahead}, 64), Borrow: func(bytes int64) func() {
		if bytes > l.free {
			return nil
		}
		l.free, l.loans = l.free-bytes, l.loans+1
		return func() { l.free += bytes }
	}}
}

func TestReadingAheadChangesNeitherRowsNorErrors(t *testing.T) {
	var loans, failures int64
	for seed := range uint64(200) {
		file, r := sample(seed), rand.New(rand.NewPCG(seed, 2))
		if pages := len(file) - 12 - int(le.Uint32(file[len(file)-8:])); seed%2 == 1 {
			file[4+r.IntN(pages)] ^= 1 << r.IntN(8)
		}
		limit := pick[int64](r, 200, 1<<30)
		l := lender{free: limit}
		want, wantErr := read(file, seed, 0)
		got, err := readWith(file, seed, 0, l.resources(1+r.IntN(8)))
		if !slices.Equal(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) || l.free != limit {
			t.Fatalf("seed %d: got %.300s, %v; want %.300s, %v; %d bytes were not returned", seed, fmt.Sprint(got), err, fmt.Sprint(want), wantErr, limit-l.free)
		}
		if loans += l.loans; err != nil {
			failures++
		}
	}
	if loans < 50 || failures < 10 {
		t.Errorf("only %d buffers were borrowed, and %d files refused", loans, failures)
	}
}

// writeText returns a file with pages of a few values each.
func writeText(values []string, inPage int64, isDictionary bool) []byte {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	b.AppendValues(values, nil)
	return write(b.NewArray(), arrow.Field{Name: "x", Type: b.Type()}, parquet.WithCompression(compress.Codecs.Snappy), parquet.WithStats(false),
		parquet.WithDictionaryDefault(isDictionary), parquet.WithBatchSize(inPage), parquet.WithDataPageSize(inPage*int64(len(values[0]))))
}

func TestOneColumnHasManyPagesUnderWay(t *testing.T) {
	column, _, _ := openColumn(writeText(slices.Repeat([]string{"some text"}, 100), 4, false), 0)
	column.Use((&lender{free: 1 << 20}).resources(7))
	defer column.Close()
	must.Get(column.Next(1))
	ready := 0
	for _, page := range column.leaves[0].ahead.queue {
		if <-page.done; page.data != nil {
			ready++
		}
	}
	if ready != 7 {
		t.Errorf("%d pages were decompressed ahead", ready)
	}
}

func TestALargePageIsBorrowedOrGoesToAScratchFile(t *testing.T) {
	var values []string
	for i := range 8 { // the second page needs a larger buffer than the first
		values = append(values, strings.Repeat(string(rune('a'+i)), largePage/4+i<<17))
	}
	for _, isDictionary := range []bool{false, true} {
		file := writeText(values, 4, isDictionary)
		want := must.Get(read(file, 0, 0))
		for _, limit := range []int64{0, 1 << 30} {
			l, dir, files := lender{free: limit}, t.TempDir(), 0
			with := l.resources(0)
			with.Scratch = func() (*os.File, error) {
				files++
				return os.CreateTemp(dir, "")
			}
			got, err := readWith(file, 0, 0, with)
			if err != nil || !slices.Equal(got, want) || (files > 0) != (limit == 0) || l.free != limit || len(must.Get(os.ReadDir(dir))) > 0 {
				t.Errorf("with %d bytes to lend, %d stayed free and %d files were used: %v", limit, l.free, files, err)
			}
		}
		full := (&lender{}).resources(0)
		full.Scratch = func() (*os.File, error) { return nil, syscall.ENOSPC }
		if _, err := readWith(file, 0, 0, full); !errors.Is(err, syscall.ENOSPC) || !errors.As(err, new(ScratchError)) {
			t.Errorf("on a full disk, got %v", err)
		}
	}
}
