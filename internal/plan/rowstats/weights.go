package rowstats

import (
	"context"
	"math"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/schema"
)

// bytesPerClass is what a class takes besides its label.
const bytesPerClass = 160

// Sampler draws n rows, and returns them in stored order.
type Sampler func(n int64, seed, epoch uint64) order.Rows

// SamplerBuilder scans a table to make a Sampler of the chosen rows. It reads each row's class or weight
// offset rows later, which is an ngram's last row.
type SamplerBuilder func(ctx context.Context, t *scan.Table, rows order.Rows, offset int64, reserve func(bytes int64) error) (Sampler, error)

// eachChosen calls fn for the rows in order. i is the row's index in cells.
func eachChosen(ctx context.Context, t *scan.Table, ref scan.Ref, rows order.Rows, offset int64, fn func(row int64, cells *scan.Cells, i int) error) error {
	var next int64
	return scanInOrder(ctx, t, []scan.Ref{ref}, func(b scan.Block) error {
		for ; next < rows.Len; next++ {
			row := rows.At(next) + offset
			if row >= b.First+int64(b.Rows) {
				break
			}
			if err := fn(row, b.Cells[0], int(row-b.First)); err != nil {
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
	return func(ctx context.Context, t *scan.Table, rows order.Rows, offset int64, reserve func(int64) error) (Sampler, error) {
		if err := reserve(4 * rows.Len); err != nil {
			return nil, err
		}
		numbers, classes := make(map[string]uint32), make([]uint32, 0, rows.Len)
		var sizes []int64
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
				if err := reserve(bytesPerClass + int64(len(label))); err != nil {
					return fault.Errorf(`%s has found %d classes in %q by row %d: %w`, fault.Option("balance"), len(sizes), name, row, err)
				}
				class, sizes = uint32(len(sizes)), append(sizes, 0)
				numbers[string(label)] = class
			}
			classes = append(classes, class)
			sizes[class]++
			return nil
		})
		return func(n int64, seed, e uint64) order.Rows { return order.Balanced(rows, classes, sizes, n, seed, e) }, err
	}, err
}

// Weights draws rows in proportion to a column.
func Weights(fields []schema.Field, name string) (SamplerBuilder, error) {
	ref, err := findScalar(fields, "weights", name, "numbers", func(r scan.Ref) bool { return r.DType.IsNumber() || r.IsDecimal() || r.DType == schema.Bool })
	return func(ctx context.Context, t *scan.Table, rows order.Rows, offset int64, reserve func(int64) error) (Sampler, error) {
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
		if err == nil && total == 0 {
			err = fault.Invalid.Errorf(`in %s, %q is 0 in all the rows, so none can be drawn; name another column`, fault.Option("weights"), name)
		}
		return func(n int64, seed, e uint64) order.Rows { return order.Weighted(rows, weights, n, seed, e) }, err
	}, err
}
