package rowstats

import (
	"context"
	"math"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/schema"
)

// Label is the bytes of a class's value.
type Label string

// Footprint returns the memory that a class takes.
func (l Label) Footprint() int64 { return 160 + int64(len(l)) }

// Sampler has what balance or weights need to know of some rows.
type Sampler struct {
	Rows    order.Rows
	Weights []float64 // of each row; or else the fields below are set
	Classes []uint32  // of each row
	Labels  []Label   // of each class
	Sizes   []int64
}

// Draw draws n rows, and returns them in stored order.
func (s *Sampler) Draw(n int64, seed, epoch uint64) order.Rows {
	if s.Weights != nil {
		return order.Weighted(s.Rows, s.Weights, n, seed, epoch)
	}
	return order.Balanced(s.Rows, s.Classes, s.Sizes, n, seed, epoch)
}

// CheckTotal takes the sum of the weights of all chosen rows, which are in the column with a name.
func CheckTotal(total float64, name string) error {
	if total == 0 {
		return fault.Invalid.Errorf(`in %s, %q is 0 in all the rows, so none can be drawn; name another column`, fault.Option("weights"), name)
	} else if math.IsInf(total, 0) {
		return fault.Invalid.Errorf(`in %s, the sum of %q is too large for a float; name a column of smaller numbers`, fault.Option("weights"), name)
	}
	return nil
}

// SamplerBuilder scans a table to make a Sampler of the chosen rows. It reads each row's class or weight
// offset rows later, which is an ngram's last row.
type SamplerBuilder func(ctx context.Context, t *scan.Table, rows order.Rows, offset int64, reserve func(bytes int64) error) (*Sampler, error)

// eachChosen calls fn for the rows in order, with their numbers in the dataset. i is the row's index in cells.
func eachChosen(ctx context.Context, t *scan.Table, ref scan.Ref, rows order.Rows, offset int64, fn func(row int64, cells *scan.Cells, i int) error) error {
	var next int64
	return scanInOrder(ctx, t, []scan.Ref{ref}, func(b scan.Block) error {
		for ; next < rows.Len; next++ {
			row := rows.At(next) + offset
			if row >= b.First+int64(b.Rows) {
				break
			}
			if err := fn(row-b.First+b.Stored, b.Cells[0], int(row-b.First)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Balance draws each value of a column equally often. Classes are numbered as they first appear.
func Balance(fields []schema.Field, name string) (SamplerBuilder, error) {
	ref, err := findScalar(fields, "balance", name, "labels", anyScalar)
	isFloat, zero := ref.DType.IsFloat(), make([]byte, ref.DType.Width())
	return func(ctx context.Context, t *scan.Table, rows order.Rows, offset int64, reserve func(int64) error) (*Sampler, error) {
		if err := reserve(4 * rows.Len); err != nil {
			return nil, err
		}
		numbers, classes := make(map[string]uint32), make([]uint32, 0, rows.Len)
		var sizes []int64
		var labels []Label
		err := eachChosen(ctx, t, ref, rows, offset, func(row int64, cells *scan.Cells, i int) error {
			if cells.Null(i) || (isFloat && math.IsNaN(cells.Float(i))) {
				return fault.Invalid.Errorf("in %s, row %d has no value of %q; leave such rows out with the %s `%[5]s` == `%[5]s`", fault.Option("balance"), row, name, fault.Option("filter"), name)
			}
			label := cells.Bytes(i)
			if isFloat && cells.Float(i) == 0 { // -0 and +0 are one class
				label = zero
			}
			class, seen := numbers[string(label)]
			if !seen {
				if err := reserve(Label(label).Footprint()); err != nil {
					return fault.Errorf(`%s has found %d classes in %q by row %d: %w`, fault.Option("balance"), len(sizes), name, row, err)
				}
				class, sizes, labels = uint32(len(sizes)), append(sizes, 0), append(labels, Label(label))
				numbers[string(labels[class])] = class
			}
			classes = append(classes, class)
			sizes[class]++
			return nil
		})
		return &Sampler{Rows: rows, Classes: classes, Labels: labels, Sizes: sizes}, err
	}, err
}

// Weights draws rows in proportion to a column.
func Weights(fields []schema.Field, name string) (SamplerBuilder, error) {
	ref, err := findScalar(fields, "weights", name, "numbers", func(r scan.Ref) bool { return r.DType.IsNumber() || r.IsDecimal() || r.DType == schema.Bool })
	return func(ctx context.Context, t *scan.Table, rows order.Rows, offset int64, reserve func(int64) error) (*Sampler, error) {
		if err := reserve(8 * rows.Len); err != nil {
			return nil, err
		}
		weights := make([]float64, 0, rows.Len)
		var total float64
		remedy := fault.Textf("a weight is a finite number of at least 0, so leave such rows out with %s", fault.Option("filter"))
		err := eachChosen(ctx, t, ref, rows, offset, func(row int64, cells *scan.Cells, i int) error {
			if cells.Null(i) {
				return fault.Invalid.Errorf(`in %s, row %d has no value of %q; %s`, fault.Option("weights"), row, name, remedy)
			}
			weight := cells.Float(i)
			if total += weight; !(weight >= 0) || math.IsInf(total, 0) {
				return fault.Invalid.Errorf(`in %s, row %d has %g in %q; %s`, fault.Option("weights"), row, weight, name, remedy)
			}
			weights = append(weights, weight)
			return nil
		})
		return &Sampler{Rows: rows, Weights: weights}, err
	}, err
}
