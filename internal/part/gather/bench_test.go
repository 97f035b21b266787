package gather_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/schema"
)

// repeated writes a table as each of enough blocks to fill 256 MiB, so that the CPU's cache cannot hold them.
func repeated(b *testing.B, table columntest.Table) dataset {
	one := table.Write(b, table.Rows(), part.None)
	blocks, block := make([][]*vector.Vector, 256<<20/one.Info.Size), table.Vectors()
	for i := range blocks {
		blocks[i] = block
	}
	return open(b, columntest.WriteBlocks(b, one.Fields, part.None, blocks...))
}

// BenchmarkGather measures 64 shuffled batches.
func BenchmarkGather(b *testing.B) {
	const batches = 64
	r := rand.New(rand.NewPCG(1, 0))
	arrays := func(dtype schema.DType, rows int, length func() int) (table columntest.Table) {
		element := columntest.Element(r, dtype)
		table.Add(columntest.Field("x", dtype, 1), rows, func(int) any { return columntest.List(length(), func() any { return element }) })
		return table
	}
	narrow := func() (table columntest.Table) {
		for i := range 16 {
			table.Add(columntest.Field(fmt.Sprint(i), "float32", 0), 1<<16, func(int) any { return columntest.Element(r, "float32") })
		}
		return table
	}
	for _, c := range []struct {
		name   string
		table  func() columntest.Table
		batch  int
		byRows bool
	}{
		{"wide", func() columntest.Table { return arrays("float32", 2000, func() int { return 768 }) }, 256, false},
		{"ragged", func() columntest.Table { return arrays("int32", 8000, func() int { return r.IntN(400) }) }, 256, false},
		{"narrow", narrow, 4096, false},
		{"narrow by rows", narrow, 4096, true},
	} {
		b.Run(c.name, func(b *testing.B) {
			d := repeated(b, c.table())
			indexes := r.Perm(int(d.Info.Rows))[:batches*c.batch]
			all, g, numbers := d.rows(indexes), d.gatherer(), make([]int64, len(indexes))
			for i, index := range indexes {
				numbers[i] = int64(index)
			}
			transposer, records, err := d.records()
			columntest.Check(b, err)
			memory := make([]byte, transposer.Bytes(c.batch))
			for b.Loop() {
				bytes := 0
				for first := 0; first < len(all.Picks); first += c.batch {
					rows := gather.Rows{Blocks: d.blocks, Picks: all.Picks[first:][:c.batch]}
					if c.byRows {
						transposer.Gather(gather.RecordRows{Records: [][]byte{records}, Rows: numbers[first:][:c.batch]}, memory)
						rows.Records = transposer
					}
					columntest.Check(b, g.fill(rows))
					bytes += len(g.body)
				}
				b.SetBytes(int64(bytes))
			}
		})
	}
}
