package pages

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
)

func open(file []byte) *pqarrow.FileReader {
	return must.Get(pqarrow.NewFileReader(must.Get(pqfile.NewParquetReader(bytes.NewReader(file))), pqarrow.ArrowReadProperties{}, memory.DefaultAllocator))
}

// describe prints each row, with the bytes of its numbers, so that one NaN differs from another.
func describe(a arrow.Array) []string {
	rows := make([]string, a.Len())
	var inner [][]string
	for _, child := range a.Data().Children() {
		inner = append(inner, describe(array.MakeFromData(child)))
	}
	for i := range rows {
		if a.IsNull(i) {
			rows[i] = "null"
		} else if list, ok := a.(array.ListLike); ok {
			lo, hi := list.ValueOffsets(i)
			rows[i] = fmt.Sprint(inner[0][lo:hi])
		} else if inner != nil {
			for _, member := range inner {
				rows[i] += "{" + member[i] + "}"
			}
		} else if t, ok := a.DataType().(arrow.FixedWidthDataType); ok && t.ID() != arrow.BOOL {
			rows[i] = fmt.Sprintf("%x", a.Data().Buffers()[1].Bytes()[(a.Data().Offset()+i)*t.Bytes():][:t.Bytes()])
		} else {
			rows[i] = fmt.Sprintf("%q", a.ValueStr(i))
		}
	}
	return rows
}

func readByLibrary(file []byte) (rows []string, err error) {
	err = fault.Invalid.Guard(func() error {
		r := open(file)
		column, err := r.GetColumn(context.Background(), 0)
		if err != nil {
			return err
		}
		chunks, err := column.NextBatch(r.ParquetReader().NumRows())
		for i := 0; err == nil && i < len(chunks.Chunks()); i++ {
			rows = append(rows, describe(chunks.Chunk(i))...)
		}
		return err
	})
	return rows, err
}

// openColumn returns a file's column and its rows. It adds extra to the footer's count of rows in each row group.
func openColumn(file []byte, extra int64) (_ *ColumnReader, rows int64, _ error) {
	r := open(file)
	footer := r.ParquetReader().MetaData()
	chunks := make([][]Chunk, footer.NumColumns())
	for i := range footer.NumRowGroups() {
		group := footer.RowGroup(i)
		for leaf := range chunks {
			chunk, err := Check(context.Background(), file, must.Get(group.ColumnChunk(leaf)), group.NumRows()+extra, func(int64) {})
			if err != nil {
				return nil, 0, err
			}
			chunks[leaf] = append(chunks[leaf], chunk)
		}
		rows += group.NumRows() + extra
	}
	field := &r.Manifest.Fields[0]
	return must.Get(NewColumnReader(field, field.Field.Type, footer.Schema, chunks)), rows, nil
}

// read takes a file's column in batches of random sizes.
func read(file []byte, seed uint64, extra int64) ([]string, error) {
	return readWith(file, seed, extra, Resources{})
}

func readWith(file []byte, seed uint64, extra int64, resources Resources) (rows []string, _ error) {
	column, left, err := openColumn(file, extra)
	if err != nil {
		return nil, err
	}
	column.Use(resources)
	defer column.Close()
	for random := rand.New(rand.NewPCG(seed, 1)); left > 0; {
		n := min(left, pick[int64](random, 1, 2, 9, 64, 1000))
		batch, err := column.Next(n)
		if err != nil {
			return nil, err
		}
		rows, left = append(rows, describe(batch)...), left-n
	}
	return rows, nil
}

func TestRowsAreTheLibrarys(t *testing.T) {
	for seed := range uint64(600) {
		file := sample(seed)
		if got, err := read(file, seed, 0); err != nil || !slices.Equal(got, must.Get(readByLibrary(file))) {
			t.Fatalf("seed %d: got %.500s, %v", seed, fmt.Sprint(got), err)
		}
	}
}

func TestAFooterThatMiscountsRowsIsRefused(t *testing.T) {
	for seed := range uint64(50) {
		file := sample(seed)
		if _, err := read(file, seed, 1); !errors.Is(err, errFewerRows) {
			t.Errorf("seed %d, with a row too many: %v", seed, err)
		}
		if rows, err := read(file, seed, -1); len(rows) > 0 || (err != nil && !errors.Is(err, errMoreRows)) {
			t.Errorf("seed %d, with a row too few: %v", seed, err)
		}
	}
}

// writePlain returns a file of one column of one page, whose bytes can be found and replaced.
func writePlain(t arrow.DataType, rows string) []byte {
	column, _, err := array.FromJSON(memory.DefaultAllocator, t, strings.NewReader(rows))
	return write(must.Get(column, err), arrow.Field{Name: "x", Type: t, Nullable: true}, parquet.WithDictionaryDefault(false))
}

func TestLevelsThatDoNotFitAreRefused(t *testing.T) {
	p := arrow.PrimitiveTypes
	pair := arrow.StructOf(arrow.Field{Name: "a", Type: p.Int8}, arrow.Field{Name: "b", Type: p.Int8})
	// Three runs of 16 levels: nulls, values and nulls.
	const levels = "\x06\x00\x00\x00\x20\x00\x20\x01\x20\x00"
	for _, c := range []struct {
		name     string
		dataType arrow.DataType
		value    string
		runs     string
		want     error
	}{
		{"a run overshoots", p.Int8, "1", "\x22\x00\x20\x01\x20\x00", errMoreLevels},
		{"a run is left over", arrow.FixedWidthTypes.Boolean, "true", "\x40\x00\x20\x01\x20\x00", errMoreLevels},
		{"a packed run is cut short", p.Int8, "1", "\x20\x00\x21\x01\x20\x00", errShortPage},
		{"a packed run claims more than the page has", p.Int8, "1", "\x40\x00\x21\x01\x20\x00", errMoreLevels},
		{"a packed run is padded", p.Int8, "1", "\x40\x00\x07\x01\x20\x00", nil},
		{"one field has other nulls", pair, `{"a": 1, "b": 2}`, "\x20\x01\x20\x00\x20\x00", errFieldsDiffer},
	} {
		nulls := strings.Repeat("null,", 16)
		file := writePlain(c.dataType, "["+strings.TrimSuffix(nulls+strings.Repeat(c.value+",", 16)+nulls, ",")+"]")
		file = bytes.Replace(file, []byte(levels), []byte(levels[:4]+c.runs), 1)
		if _, err := read(file, 0, 0); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, err, c.want)
		}
	}
}

func TestDecimalsOfAnyLength(t *testing.T) {
	for stored, want := range map[string]string{
		"\x7f": "\x7f\x00", "\x80": "\x80\xff", "\x01\x02": "\x02\x01", "\xff\xff\x80\x01": "\x01\x80", "\x00\x00\x01": "\x01\x00",
		"": "", "\x00\x80\x00": "", "\x01\x00\x00": "",
	} {
		got := make([]byte, 2)
		if err := fromBigEndian(got, []byte(stored)); (err != nil) != (want == "") || (err == nil && string(got) != want) {
			t.Errorf("%q: got %q, %v; want %q", stored, got, err, want)
		}
	}
}

func TestINT96TimesAtTheLimits(t *testing.T) {
	const day = int64(24 * time.Hour)
	for _, c := range []struct {
		days, nanos, want int64
		err               error
	}{
		{1, -1, day - 1, nil},
		{math.MaxInt64 / day, math.MaxInt64 % day, math.MaxInt64, nil},
		{math.MaxInt64 / day, math.MaxInt64%day + 1, 0, ErrFarTime},
		{math.MinInt64/day - 1, math.MinInt64%day + day, math.MinInt64, nil},
		{math.MinInt64 / day, math.MinInt64%day - 1, 0, ErrFarTime},
		{1 << 30, 0, 0, ErrFarTime},
	} {
		got := make([]byte, 8)
		err := fromInt96(got, le.AppendUint32(le.AppendUint64(nil, uint64(c.nanos)), uint32(c.days+2440588)), arrow.Nanosecond)
		if !errors.Is(err, c.err) || int64(le.Uint64(got)) != c.want {
			t.Errorf("%+v: got %d, %v", c, int64(le.Uint64(got)), err)
		}
	}
}

func TestIndexesOfEveryWidth(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for width := range uint(33) {
		want := make([]uint32, 8*60)
		data := append([]byte{60<<1 | 1}, make([]byte, 60*width)...)
		for i := range want {
			want[i] = r.Uint32() & (1<<width - 1)
			for bit := range width {
				at := uint(i)*width + bit
				data[1+at/8] |= byte(want[i]>>bit&1) << (at % 8)
			}
		}
		h, got := hybrid{data: data, width: width}, make([]uint32, len(want))
		for rest := got; len(rest) > 0; {
			n := min(len(rest), 1+r.IntN(100))
			if err := h.read(rest[:n]); err != nil {
				t.Fatal(err)
			}
			rest = rest[n:]
		}
		if !slices.Equal(got, want) || !errors.Is(h.read(got[:1]), errShortPage) {
			t.Errorf("%d bits: got %v", width, got)
		}
	}
}

// FuzzPages overwrites some of a sample's pages. Rows that are still read must be those that the library reads, if it does.
func FuzzPages(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 2))
	for seed := range uint64(400) {
		f.Add(seed, pick(r, r.UintN(64), r.Uint()), []byte{byte(r.Uint32())})
	}
	f.Fuzz(func(t *testing.T, seed uint64, at uint, patch []byte) {
		file := sample(seed)
		pages := file[4 : len(file)-8-int(le.Uint32(file[len(file)-8:]))]
		copy(pages[at%uint(len(pages)):], patch)
		got, err := read(file, seed, 0)
		if err != nil {
			return
		}
		if want, err := readByLibrary(file); err == nil && !slices.Equal(got, want) {
			t.Errorf("got %.500s, want %.500s", fmt.Sprint(got), fmt.Sprint(want))
		}
	})
}

// aHeader is that of a page of 8 bytes and 2 levels, with a checksum.
const aHeader = "\x15\x00\x15\x10\x15\x10\x15\x7f\x1c\x15\x04\x15\x00\x15\x06\x15\x06\x00\x00"

func TestAHeaderNeedsItsRequiredFields(t *testing.T) {
	if h, err := parseHeader([]byte(aHeader)); err != nil || h.levels != 2 || h.size != len(aHeader) {
		t.Errorf("got %+v, %v", h, err)
	}
	if h, err := parseHeader([]byte(strings.Replace(aHeader, "\x04\x15\x00\x15", "\x04\x25", 1))); err == nil {
		t.Errorf("without an encoding, got %+v", h)
	}
}

func TestPagesWithoutRowsAreSkipped(t *testing.T) {
	const index, empty = "\x15\x02\x15\x02\x15\x02\x00x", "\x15\x00\x15\x00\x15\x00\x2c\x15\x00\x15\x00\x15\x06\x15\x06\x00\x00"
	file := writePlain(arrow.PrimitiveTypes.Int8, "[1, null]")
	r := open(file)
	field, layout := &r.Manifest.Fields[0], r.ParquetReader().MetaData().Schema
	chunk := must.Get(Check(t.Context(), slices.Insert(slices.Clone(file), 4, []byte(index+empty)...), must.Get(r.ParquetReader().MetaData().RowGroup(0).ColumnChunk(0)), 2, func(int64) {}))
	if got, err := must.Get(NewColumnReader(field, field.Field.Type, layout, [][]Chunk{{chunk}})).Next(2); err != nil || got.String() != "[1 (null)]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzHeader(f *testing.F) {
	f.Add([]byte(aHeader))
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := parseHeader(data)
		if err != nil {
			return
		}
		if _, err := parseHeader(data[:h.size-1]); err == nil {
			t.Errorf("a header of %d bytes is whole without its last", h.size)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const rows, batch = 1 << 18, 1 << 12
	for _, c := range []struct {
		name     string
		dataType arrow.DataType
		nulls    float64
		distinct int
	}{
		{"plain int64", arrow.PrimitiveTypes.Int64, 0, 1 << 30},
		{"int64 with nulls", arrow.PrimitiveTypes.Int64, 0.1, 1 << 30},
		{"dictionary of strings", arrow.BinaryTypes.String, 0, 1000},
		{"lists of int32", arrow.ListOf(arrow.PrimitiveTypes.Int32), 0, 50_000},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := sampler{Rand: rand.New(rand.NewPCG(1, 1)), nulls: c.nulls, longest: 64, distinct: c.distinct}
			field := arrow.Field{Name: "x", Type: c.dataType, Nullable: true}
			file := write(s.column(field, rows), field, parquet.WithDictionaryDefault(c.distinct < rows))
			for b.SetBytes(int64(len(file))); b.Loop(); {
				column, left, err := openColumn(file, 0)
				for ; left > 0 && err == nil; left -= batch {
					_, err = column.Next(batch)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
