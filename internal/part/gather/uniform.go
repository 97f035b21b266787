package gather

import (
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// isUniform reports whether every row of a column has the same number of values. A multiplication then finds a row in
// its page, without the row directory.
func isUniform(f schema.Field) bool {
	return (f.Tensor && f.Storage != schema.ShapedBytes) || (len(f.Shape) == 0 && f.Nulls == 0 && f.DType.Width() > 0)
}

func rowBytes(f schema.Field) int { return schema.Size(f.Shape) * f.DType.Width() }

// uniformVector returns an empty vector, its leaf, and a function that adds rows to it.
func uniformVector(f schema.Field) (v, values *vector.Vector, fill func(rows int)) {
	v, shape := vector.New(f.Stored()), f.Shape
	values = v.Elements(len(f.Stored().Shape))
	if f.Storage == schema.Bytes {
		shape = schema.Shape{rowBytes(f)}
	}
	return v, values, func(rows int) {
		v.AppendSlots(true, rows)
		v.AppendShape(shape, rows)
		if values != v {
			values.AppendSlots(true, rows*schema.Size(shape))
		}
	}
}

func (l *Locator) uniformColumn(f schema.Field, leaf int) storedColumn {
	v, values, fill := uniformVector(f)
	found := &pageRanges{codec: l.layout.Codec(leaf)}
	values.LoadAt = found.load
	perRow := rowBytes(f) / found.codec.Width()
	return storedColumn{v, func() error {
		fill(len(l.rows.Picks))
		found.reset()
		for _, pick := range l.rows.Picks {
			page, row, err := l.rows.Blocks[pick.Block][leaf].Find(int(pick.Row))
			if err != nil {
				return err
			}
			found.add(page, row*perRow, (row+1)*perRow)
		}
		return nil
	}}
}
