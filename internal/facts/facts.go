// Package facts learns what planning an epoch has to know of each row: whether it is chosen, where
// windows break, and its class, weight or length.
//
// Each function checks a key of the request against the fields at once, and returns what scans for
// it later. The answers decide the orders, so they are part of the format.
package facts

import (
	"context"
	"crypto/md5"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"github.com/flightsrv/flightsrv/internal/epoch"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/filter"
	"github.com/flightsrv/flightsrv/internal/scan"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// Marker marks some of a table's rows.
type Marker func(context.Context, *scan.Table) (epoch.Marks, error)

// marker takes a test that several goroutines may call.
func marker(refs []scan.Ref, test func(scan.Block) ([]bool, error)) Marker {
	return func(ctx context.Context, t *scan.Table) (epoch.Marks, error) {
		marks := epoch.NewMarks(t.Rows)
		return marks, t.Scan(ctx, refs, func(b scan.Block) func() error {
			marked, err := test(b)
			return func() error {
				for i, is := range marked {
					if is {
						marks.Set(b.First + int64(i))
					}
				}
				return err
			}
		})
	}
}

// scalar returns the field that a key names, for reading its values. Wanted says what suits accepts.
func scalar(fields []schema.Field, key, name, wanted string, suits func(scan.Ref) bool) (scan.Ref, error) {
	ref, err := scan.Find(fields, name)
	if err != nil {
		return ref, fault.Invalid.Errorf("%q: %w", key, err)
	} else if !ref.IsScalar() || !suits(ref) {
		return ref, fault.Invalid.Errorf("%q names %q, which is %s; name a column of %s", key, name, ref.TypeName(), wanted)
	}
	ref.Values = true
	return ref, nil
}

func anyScalar(scan.Ref) bool { return true }

// Filter marks the rows of which an expression is true.
func Filter(fields []schema.Field, text string) (Marker, error) {
	invalid := func(err error) error {
		if err == nil {
			return nil
		}
		return fault.Invalid.Errorf(`"filter" %.100q: %w`, text, err)
	}
	f, err := filter.Compile(text, fields)
	if err != nil {
		return nil, invalid(err)
	}
	return marker(f.Refs, func(b scan.Block) ([]bool, error) {
		kept, err := f.Test(b)
		return kept, invalid(err)
	}), nil
}

// Split marks the rows that Petastorm's in_pseudorandom_split keeps.
func Split(fields []schema.Field, s protocol.Split) (Marker, error) {
	ref, err := scalar(fields, "split.column", s.Column, "integers or text", func(r scan.Ref) bool { return r.DType.IsInteger() || r.DType.IsText() })
	if err != nil {
		return nil, err
	}
	var before float64
	for _, fraction := range s.Fractions[:s.Index] {
		before += fraction
	}
	// Python multiplies as floats, in which 2^63-2 is 2^63, and then compares with the bucket exactly.
	bound := func(fraction float64) uint64 { return uint64(math.Ceil(fraction * 0x1p63)) }
	low, high, isText := bound(before), bound(before+s.Fractions[s.Index]), ref.DType.IsText()
	return marker([]scan.Ref{ref}, func(b scan.Block) ([]bool, error) {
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
			sum := md5.Sum(key)
			bucket := bits.Rem64(binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:]), math.MaxInt64)
			kept[i] = low <= bucket && bucket < high
		}
		return kept, nil
	}), nil
}
