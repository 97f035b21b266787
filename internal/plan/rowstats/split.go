package rowstats

import (
	"context"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"strconv"

	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// Split matches the rows that Petastorm's in_pseudorandom_split keeps. depth is the number of enclosing
// splits. Each depth has its own hash, or else a part would not split evenly again.
func Split(fields []schema.Field, s protocol.Split, depth int) (Matcher, error) {
	keeps := splitTest(s, depth)
	if _, stored := schema.Find(fields, s.Column); stored == nil && s.Column == protocol.RowColumn {
		return splitByRow(keeps), nil
	}
	ref, err := findScalar(fields, "split.column", s.Column, "integers or text", func(r scan.Ref) bool { return r.DType.IsInteger() || r.DType.IsText() })
	if err != nil {
		return nil, fmt.Errorf("%w (or %s, if the rows have no key)", err, protocol.RowColumn)
	}
	isText := ref.DType.IsText()
	return newMatcher([]scan.Ref{ref}, func(b scan.Block) ([]bool, error) {
		kept, cells := make([]bool, b.Rows), b.Cells[0]
		var key []byte
		for i := range kept {
			switch key = key[:0]; {
			case cells.Null(i):
				key = append(key, "None"...) // as Python prints it
			case isText:
				key = append(key, cells.Bytes(i)...)
			case cells.Integer(i).Negative:
				key = strconv.AppendInt(key, cells.Integer(i).Int64(), 10)
			default:
				key = strconv.AppendUint(key, cells.Integer(i).Magnitude, 10)
			}
			kept[i] = keeps(key)
		}
		return kept, nil
	}), nil
}

// splitByRow uses each row's index as its key.
func splitByRow(keeps func(key []byte) bool) Matcher {
	return func(ctx context.Context, t *scan.Table) (order.Bitset, error) {
		matches := order.NewBitset(t.Rows)
		var key []byte
		var row int64
		for _, r := range t.Ranges() {
			for stored := r.First; stored < r.End && (row%(1<<16) != 0 || ctx.Err() == nil); row, stored = row+1, stored+1 {
				if key = strconv.AppendInt(key[:0], stored, 10); keeps(key) {
					matches.Set(row)
				}
			}
		}
		return matches, ctx.Err()
	}
}

// splitTest returns a test of whether a key is in the requested part.
func splitTest(s protocol.Split, depth int) func(key []byte) bool {
	var before float64
	for _, fraction := range s.Fractions[:s.Index] {
		before += fraction
	}
	// Python scales by 2^63-2 as a float, which is 2^63, and then compares exactly.
	bound := func(fraction float64) uint64 { return uint64(math.Ceil(fraction * 0x1p63)) }
	low, high := bound(before), bound(before+s.Fractions[s.Index])
	return func(key []byte) bool {
		sum := md5.Sum(key)
		for range depth {
			sum = md5.Sum(sum[:])
		}
		bucket := bits.Rem64(binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:]), math.MaxInt64)
		return low <= bucket && bucket < high
	}
}
