package part_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/schema"
)

var compressions = []part.Compression{part.None, part.Zstd}

// asOthersRead converts a vector to what docs/cache-format.md says that Parquet readers get.
func asOthersRead(_ schema.Path, f *schema.Field, v *vector.Vector) (*vector.Vector, error) {
	elements := v.Elements(len(f.Shape))
	scale, width := uint64(1), 16
	switch f.DType {
	case "time32[s]", "timestamp[s]":
		scale, width = 1000, elements.Width
	case "decimal32(7, 2)", "decimal64(12, 0)":
	default:
		return vector.ToStored(f, v), nil
	}
	var values []byte
	for value := range slices.Chunk(elements.Values, elements.Width) {
		n := uint64(binary.LittleEndian.Uint32(value)) * scale // random times and decimals are small
		values = append(values, append(binary.LittleEndian.AppendUint64(nil, n), make([]byte, 8)...)[:width]...)
	}
	elements.Values, elements.Width = values, width
	return v, nil
}

func TestTheParquetLibraryReadsWhatWasWritten(t *testing.T) {
	columntest.Seeds(t, 150, func(t *testing.T, r *rand.Rand) {
		table := columntest.Random(r, 3, 1+r.IntN(200))
		for _, f := range schema.All(table.Fields) {
			if f.DType == "duration[ms]" { // Go's library cannot read it; integration/test_types.py uses pyarrow
				f.DType = schema.Int64
			}
		}
		p := table.Write(t, 20+r.IntN(200), compressions[r.IntN(2)])
		if p.Info.SHA256 != fmt.Sprintf("%x", sha256.Sum256(p.Data)) || p.Info.Size != int64(len(p.Data)) || p.Info.Rows != int64(table.Rows()) {
			t.Fatalf("the record is %+v", p.Info)
		}
		read, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(p.Data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
		columntest.Check(t, err)
		want, err := vector.Rewrite(p.Fields, table.Vectors(), asOthersRead)
		columntest.Check(t, err)
		for i, f := range table.Fields {
			var got []any
			for _, chunk := range read.Column(i).Data().Chunks() {
				got = append(got, columntest.FromArrow(withoutTensors(p.Fields[i].Stored()), chunk)...)
			}
			columntest.Equal(t, f, got, columntest.FromVector(want[i]))
		}
	})
}

func withoutTensors(f schema.Field) schema.Field {
	fields := schema.Clone([]schema.Field{f})
	for _, inner := range schema.All(fields) {
		inner.Tensor = false
	}
	return fields[0]
}

// Datasets' ids depend on these bytes, so the hash must never change. If columntest.Random changes, compute the
// new hash with the last release.
func TestTheBytesOfPartsNeverChange(t *testing.T) {
	p := columntest.Random(rand.New(rand.NewPCG(1, 0)), 200, 300).Write(t, 170, part.None)
	if want := "5a87a27abd0c7f068dd4fc96e8010a6442aa5bf00d060b6aff619ac5debcac10"; p.Info.SHA256 != want {
		t.Errorf("got %s, want %s", p.Info.SHA256, want)
	}
}

func TestSecondsThatOverflowMillisecondsAreRefused(t *testing.T) {
	for seconds, fits := range map[int64]bool{math.MaxInt64 / 1000: true, math.MaxInt64/1000 + 1: false, math.MinInt64/1000 - 1: false} {
		fields := []schema.Field{columntest.Field("at", "timestamp[s]", 0)}
		table := columntest.Table{Fields: fields, Columns: [][]any{{nil, binary.LittleEndian.AppendUint64(nil, uint64(seconds))}}}
		err := part.NewWriter(io.Discard, part.NewLayout(fields), part.None).WriteBlock(table.Vectors())
		if rowErr, ok := errors.AsType[*vector.RowError](err); (err == nil) != fits || (!fits && (!ok || rowErr.Row != 1)) {
			t.Errorf("%d: %v", seconds, err)
		}
	}
}

func smallPart(t *testing.T, c part.Compression) columntest.Part {
	r := rand.New(rand.NewPCG(2, 0))
	var table columntest.Table
	table.Add(columntest.Field("n", "int32", 0), 10, func(int) any { return columntest.Element(r, "int32") })
	table.Add(columntest.Field("text", "string", 0), 10, func(row int) any { return []any{nil, columntest.Element(r, "string")}[min(row%3, 1)] })
	return table.Write(t, 6, c)
}

// checkAll verifies every block of a part, in place.
func checkAll(p columntest.Part) error {
	r, err := part.NewReader(p.Layout, p.Info, p.Data)
	for block := 0; block < len(p.Info.Blocks) && err == nil; block++ {
		err = errors.Join(r.CheckBlock(block), r.CheckEnd())
	}
	return err
}

func copyAll(p columntest.Part) (err error) {
	for block := range p.Info.Blocks {
		err = errors.Join(err, part.WriteCopy(io.Discard, p.Layout, p.Info, block, p.ReadRange))
	}
	return err
}

// flipEachByte expects that check passes on data, and finds damage after a change to any one byte from start on.
func flipEachByte(t *testing.T, data []byte, start int, check func() error) {
	t.Helper()
	columntest.Check(t, check())
	for i := start; i < len(data); i++ {
		data[i] ^= 0x10
		if err := check(); !errors.Is(err, fault.Damaged) {
			t.Fatalf("byte %d of %d: %v", i, len(data), err)
		}
		data[i] ^= 0x10
	}
}

func TestEveryDamagedByteIsFound(t *testing.T) {
	p := smallPart(t, part.None)
	flipEachByte(t, p.Data, 0, func() error { return checkAll(p) })
	for _, c := range compressions {
		p := smallPart(t, c)
		flipEachByte(t, p.Data, 0, func() error { return copyAll(p) })
		flipEachByte(t, p.Data, len("PAR1"), func() (err error) {
			for block := range p.Info.Blocks {
				_, readErr := part.ReadLeaves(p.Layout, p.Info, block, []part.Need{part.NeedValues, part.NeedValues}, p.ReadRange)
				err = errors.Join(err, readErr)
			}
			return err
		})
	}
	if p.Data = p.Data[:len(p.Data)-1]; !errors.Is(checkAll(p), fault.Damaged) {
		t.Error("a truncated part opens")
	}
}

func TestACopyOpensOnlyIfItIsIntactAndOfTheSameBlock(t *testing.T) {
	p := smallPart(t, part.Zstd)
	var out bytes.Buffer
	columntest.Check(t, part.WriteCopy(&out, p.Layout, p.Info, 1, p.ReadRange))
	open := func(block int, data []byte) error {
		r, err := part.OpenCopy(p.Layout, p.Info, block, data)
		if err != nil {
			return err
		}
		return r.CheckBlock(0)
	}
	flipEachByte(t, out.Bytes(), 0, func() error { return open(1, out.Bytes()) })
	for size := range out.Len() {
		if err := open(1, out.Bytes()[:size]); !errors.Is(err, fault.Damaged) {
			t.Fatalf("cut to %d bytes: %v", size, err)
		}
	}
	if err := open(0, out.Bytes()); !errors.Is(err, fault.Damaged) || int64(out.Len()) > p.Info.Blocks[1].CopySize() {
		t.Errorf("as another block: %v; it has %d bytes", err, out.Len())
	}
}

func BenchmarkWriter(b *testing.B) {
	const rows = 20_000
	r := rand.New(rand.NewPCG(1, 0))
	element := func(dtype schema.DType) func() any { return func() any { return columntest.Element(r, dtype) } }
	for _, c := range []struct {
		field schema.Field
		value func() any
	}{
		{columntest.Field("scalars", "int64", 0), element("int64")},
		{columntest.Field("text", "string", 0), element("string")},
		{columntest.Field("pixels", "uint8", 1), func() any { return columntest.List(64, element("uint8")) }},
		{columntest.Field("ragged", "int32", 1), func() any { return columntest.List(r.IntN(64), element("int32")) }},
	} {
		var table columntest.Table
		table.Add(c.field, rows, func(int) any { return c.value() })
		p, block := table.Write(b, rows, part.None), table.Vectors()
		b.Run(c.field.Name, func(b *testing.B) {
			b.SetBytes(p.Info.Blocks[0].Bytes)
			w := part.NewWriter(io.Discard, p.Layout, part.None)
			for b.Loop() {
				if err := w.WriteBlock(block); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
