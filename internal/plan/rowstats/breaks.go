package rowstats

import (
	"bytes"
	"cmp"
	"context"
	"math"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// Breaks matches the rows that cannot follow the previous row in an ngram: the group changes, or the time
// gap is too large or unknown. It returns nil if the ngram has neither group nor time.
func Breaks(fields []schema.Field, n protocol.NGram) (Matcher, error) {
	var refs []scan.Ref
	if n.Group != "" {
		group, err := findScalar(fields, "ngram.group", n.Group, "single values", anyScalar)
		if refs = append(refs, group); err != nil {
			return nil, err
		}
	}
	if n.Time != "" {
		time, err := findScalar(fields, "ngram.time", n.Time, "numbers or times", func(r scan.Ref) bool { return r.DType.IsNumber() || r.IsDecimal() || r.Unit() > 0 })
		if refs = append(refs, time); err != nil {
			return nil, err
		}
	}
	if refs == nil {
		return nil, nil
	}
	return func(ctx context.Context, t *scan.Table) (order.Bitset, error) {
		breaks := order.NewBitset(t.Rows)
		var group groupTracker
		var time *timeTracker
		if n.Time != "" {
			time = newTimeTracker(refs[len(refs)-1], *n.MaxGap)
		}
		return breaks, scanInOrder(ctx, t, refs, func(b scan.Block) error {
			for i := range b.Rows {
				isBreak := n.Group != "" && group.changes(b.Cells[0], i)
				if time != nil {
					jumps, falls := time.step(b.Cells[len(refs)-1], i)
					if falls && !isBreak {
						return fault.Invalid.Errorf(`%s %q falls at row %d; sort the rows by group and time, and name the column that tells the series apart as "group"`, fault.Option("ngram.time"), n.Time, b.First+int64(i))
					}
					isBreak = isBreak || jumps
				}
				if isBreak {
					breaks.Set(b.First + int64(i))
				}
			}
			return nil
		})
	}, nil
}

// groupTracker remembers the previous row's key. Nulls are one group.
type groupTracker struct {
	key  []byte
	null bool
}

func (t *groupTracker) changes(cells *scan.Cells, row int) bool {
	var key []byte
	if !cells.Null(row) {
		key = cells.Bytes(row)
	}
	if cells.Null(row) == t.null && bytes.Equal(key, t.key) {
		return false
	}
	t.key, t.null = append(t.key[:0], key...), cells.Null(row)
	return true
}

// timeTracker remembers the previous row's time.
type timeTracker struct {
	integers bool    // compare as integers, which a float may not hold exactly
	maxGap   float64 // in the column's units
	epsilon  float64 // of the column's floats
	known    bool
	integer  cast.Integer
	float    float64
}

func newTimeTracker(ref scan.Ref, maxGap float64) *timeTracker {
	if unit := ref.Unit(); unit > 0 {
		return &timeTracker{integers: true, maxGap: math.Round(maxGap*1e9) / float64(unit)}
	}
	epsilon := cmp.Or(map[schema.DType]float64{"float16": 0x1p-10, "float32": 0x1p-23}[ref.DType], 0x1p-52)
	return &timeTracker{integers: ref.DType.IsInteger(), maxGap: maxGap, epsilon: epsilon}
}

func (t *timeTracker) step(cells *scan.Cells, row int) (jumps, falls bool) {
	before := *t
	if t.known = !cells.Null(row) && !math.IsNaN(cells.Float(row)); !t.known {
		return true, false
	}
	if t.integers {
		t.integer = cells.Integer(row)
		gap := uint64(t.integer.Int64() - before.integer.Int64()) // correct even if it overflows
		jumps, falls = float64(gap) > t.maxGap, t.integer.Compare(before.integer) < 0
	} else {
		t.float = cells.Float(row)
		// Floats that are meant to be 0.1 apart often differ by a little more.
		rounding := min((math.Abs(t.float)+math.Abs(before.float))*t.epsilon, t.maxGap/8)
		jumps, falls = t.float-before.float > t.maxGap+rounding, t.float < before.float
	}
	return jumps || !before.known, falls && before.known
}
