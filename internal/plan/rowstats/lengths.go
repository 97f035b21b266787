package rowstats

import (
	"context"
	"fmt"
	"math"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/schema"
)

// Lengths holds a length for each row, in two bytes if they all fit. A null counts as 0.
type Lengths struct {
	narrow []uint16
	wide   []uint32
}

// At returns a row's length.
func (l *Lengths) At(row int64) uint32 {
	if l.wide != nil {
		return l.wide[row]
	}
	return uint32(l.narrow[row])
}

// Gather looks up many rows. Its loops are short so that cache misses overlap.
func (l *Lengths) Gather(rows, into []uint32) {
	if wide, narrow := l.wide, l.narrow; wide != nil {
		for i, row := range rows {
			into[i] = wide[row]
		}
	} else {
		for i, row := range rows {
			into[i] = uint32(narrow[row])
		}
	}
}

// LengthScanner reads the lengths of a column's rows on one dimension.
type LengthScanner struct {
	ref scan.Ref
	dim int
}

// NewLengthScanner finds a column. key is the request's key that names it, for errors.
func NewLengthScanner(fields []schema.Field, key, name string, dim int) (LengthScanner, error) {
	ref, err := scan.Find(fields, name)
	if err != nil {
		return LengthScanner{}, fault.Invalid.Errorf("in %s, %w", fault.Option(key), err)
	} else if len(ref.Shape) <= dim {
		return LengthScanner{}, fault.Invalid.Errorf("%s names %q, which holds single %s values; name a column of sequences", fault.Option(key), name, ref.DType)
	}
	ref.OnlyLengths = dim == 0
	return LengthScanner{ref, dim}, nil
}

// Max returns an upper bound on the lengths.
func (s LengthScanner) Max() int { return s.ref.Bounds()[s.dim] }

// Min returns the length that even a null row has in a batch, and at least 1.
func (s LengthScanner) Min() int { return max(s.ref.Shape[s.dim], 1) }

// Mean returns the mean length of the rows that are not null.
func (s LengthScanner) Mean() float64 {
	for _, h := range s.ref.Lengths {
		var lists int64
		for _, count := range h.Counts {
			lists += count
		}
		if h.Dim == s.dim {
			return float64(h.Sum) / float64(lists)
		}
	}
	return float64(s.Max())
}

// Sum returns the lengths of a dataset's rows together. If the dimension is static, null rows count too.
func (s LengthScanner) Sum(rows int64) int64 {
	for _, h := range s.ref.Lengths {
		if h.Dim == s.dim {
			return h.Sum
		}
	}
	return rows * int64(s.Max())
}

// String identifies the column and the dimension.
func (s LengthScanner) String() string { return fmt.Sprintf("%q %d", s.ref.Name, s.dim) }

// BytesPerRow returns what the Lengths will take.
func (s LengthScanner) BytesPerRow() int64 {
	if s.Max() > math.MaxUint16 {
		return 4
	}
	return 2
}

// Scan reads the lengths.
func (s LengthScanner) Scan(ctx context.Context, t *scan.Table) (*Lengths, error) {
	l := &Lengths{}
	if s.BytesPerRow() == 4 {
		l.wide = make([]uint32, t.Rows)
	} else {
		l.narrow = make([]uint16, t.Rows)
	}
	return l, t.Scan(ctx, []scan.Ref{s.ref}, func(b scan.Block) func() error {
		lengths := b.Cells[0].Longest(b.Rows, s.dim)
		if l.wide != nil {
			copy(l.wide[b.First:], lengths)
		} else {
			narrow := l.narrow[b.First:][:len(lengths)]
			for i, length := range lengths {
				narrow[i] = uint16(length)
			}
		}
		return func() error { return nil }
	})
}
