package order

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTheBlockTableGivesBackItsBlocks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{0, 1, 2, runLen - 1, runLen, runLen + 1, 5 * runLen, maxIndex / 4} {
		for _, limit := range []int64{1, 3, 10_000, 1 << 55 / int64(n+1)} {
			blocks := make([]Block, n)
			for i := range blocks {
				blocks[i] = Block{Rows: 1 + random.Int64N(limit)>>random.IntN(20), Bytes: 7 + random.Int64N(limit)}
			}
			table := NewBlocks(slices.Values(blocks))
			var rows, bytes int64
			for i, b := range table.All() {
				if b != blocks[i] || table.FirstRow(i) != rows {
					t.Fatalf("block %d of %d is %v from row %d, want %v from %d", i, n, b, table.FirstRow(i), blocks[i], rows)
				}
				for _, row := range []int64{rows, rows + b.Rows/2, rows + b.Rows - 1} {
					if block, first := table.Find(row); block != i || first != rows {
						t.Fatalf("row %d is in block %d from row %d, want %d from %d", row, block, first, i, rows)
					}
				}
				rows, bytes = rows+b.Rows, bytes+b.Bytes
			}
			if table.Len() != n || table.Rows() != rows || table.FirstRow(n) != rows || table.Bytes() != bytes {
				t.Fatalf("%d blocks of %d rows and %d bytes, want %d, %d and %d", table.Len(), table.Rows(), table.Bytes(), n, rows, bytes)
			}
		}
	}
}
