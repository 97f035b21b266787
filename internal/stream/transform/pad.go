package transform

import (
	"iter"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// padding is a protocol.Pad, checked against its column.
type padding struct {
	taker
	column   *outputColumn
	options  protocol.Pad
	field    schema.Field // before padding
	dims     []int        // the padded dimensions
	sizes    schema.Shape // up to the last of dims; dynamic where the batch decides
	multiple []int        // for each of sizes
	longest  schema.Shape // for each of sizes, the limit on a list's length; dynamic if there is none
	truncate bool
	left     bool // the filler goes first
}

// paddedBatch says how one batch is padded. A null list counts as empty.
type paddedBatch struct {
	rows    int
	sizes   schema.Shape   // after padding
	last    *vector.Vector // the lists of the last padded dimension
	slots   runs           // of last
	lengths []int32        // the values of the length column
}

// orFilter is a remedy for rows that a request cannot serve.
var orFilter = fault.Textf("leave such rows out with %s", fault.Option("filter"))

// pad pads the columns, and puts the lengths and the mask of each after it.
func (all outputColumns) pad(paddings []*padding) outputColumns {
	for _, p := range paddings {
		c := p.column
		scan := oncePerBatch(c, p.scan)
		added := outputColumns{p.lengthColumn(c, scan)}
		if p.apply(c, scan); p.options.Mask != "" {
			added = append(added, p.maskColumn(c, scan))
		}
		all = slices.Insert(all, slices.Index(all, c)+1, added...)
	}
	return all
}

func (p *padding) apply(c *outputColumn, scan func(*Batch) (paddedBatch, error)) {
	c.Shape, c.MaxShape = slices.Clone(c.Shape), slices.Clone(c.Bounds())
	for _, d := range p.dims {
		if longest := p.longest[d]; longest != schema.Dynamic && longest < c.MaxShape[d] && !p.truncate && c.dimsFrom != "" && d >= c.addedDims {
			c.limits = append(c.limits, plan.LengthLimit{Column: c.dimsFrom, Dim: d - c.addedDims, Max: longest, Remedy: p.tooLong(d)})
		}
		if size := p.sizes[d]; size != schema.Dynamic {
			c.Shape[d], c.MaxShape[d] = size, size
		} else if c.MaxShape[d] != schema.Dynamic {
			c.MaxShape[d] = p.paddedSize(d, c.MaxShape[d])
		}
	}
	c.Nulls, c.Lengths, c.Padded = 0, nil, true
	c.refresh()
	c.build = func(b *Batch) (*vector.Vector, error) {
		m, err := scan(b)
		if err != nil {
			return nil, err
		}
		return shaped(m.rows, m.sizes, p.take(&p.field, len(m.sizes), m.last.Children, p.elements(m))), nil
	}
}

func (p *padding) elements(m paddedBatch) runs {
	return m.slots.elements(m.last, m.last.Indexes(), m.sizes[len(m.sizes)-1], p.left)
}

// maskColumn is 1 on the elements of a column that has been padded, and 0 on its filler. It is int64, as tokenizers give it.
func (p *padding) maskColumn(of *outputColumn, scan func(*Batch) (paddedBatch, error)) *outputColumn {
	rank := len(p.sizes)
	f := schema.Field{Name: p.options.Mask, DType: schema.Int64, Shape: of.Shape[:rank], MaxShape: of.Bounds()[:rank], Padded: true}
	c := &outputColumn{Field: f, stored: of.stored, owner: of, missingErr: of.missingErr}
	c.refresh()
	one := []byte{1, 0, 0, 0, 0, 0, 0, 0}
	ones := &vector.Vector{LoadAt: func(dst []byte, from int) { repeat(dst, one, from) }}
	c.build = func(b *Batch) (*vector.Vector, error) {
		m, err := scan(b)
		if err != nil {
			return nil, err
		}
		return shaped(m.rows, m.sizes, taker{}.take(&f, rank, []*vector.Vector{ones}, p.elements(m))), nil
	}
	return c
}

func (p *padding) lengthColumn(of *outputColumn, scan func(*Batch) (paddedBatch, error)) *outputColumn {
	c := &outputColumn{Field: schema.Field{Name: of.Name + protocol.LengthSuffix, DType: schema.Int32}, stored: of.stored, owner: of, missingErr: of.missingErr}
	c.Shape = slices.Clone(p.sizes[:p.dims[0]])
	if len(p.dims) > 1 {
		c.Shape = append(c.Shape, len(p.dims))
	}
	c.refresh()
	shape := c.Shape
	c.build = func(b *Batch) (*vector.Vector, error) {
		m, err := scan(b)
		return shaped(m.rows, shape, vectorOf(m.lengths)), err
	}
	return c
}

func (p *padding) scan(b *Batch, v *vector.Vector) (paddedBatch, error) {
	rows, perRow, listsInRow := v.Len, 1, schema.Size(p.sizes[:p.dims[0]])
	sizes, lengths := slices.Clone(p.sizes), make([]int32, rows*listsInRow*len(p.dims))
	var slots runs
	slots.add(0, 0, rows)
	for d := range sizes {
		index, reported, longest := slotIndex(v.Indexes()), slices.Index(p.dims, d), 0
		for at, slot := range slots.all() {
			_, n := index.list(v, slot)
			if size := p.longest[d]; size != schema.Dynamic && n > size {
				if !p.truncate {
					return paddedBatch{}, fault.Invalid.Errorf("row %d of the batch: column %q has a length of %d, and %s", at/perRow, p.field.Name, n, p.tooLong(d))
				}
				n = size
			}
			if longest = max(longest, n); reported >= 0 {
				kept := &lengths[at/(perRow/listsInRow)*len(p.dims)+reported]
				*kept = max(*kept, int32(n))
			}
		}
		if sizes[d] == schema.Dynamic {
			sizes[d] = p.paddedSize(d, longest)
		}
		perRow *= sizes[d]
		if float64(rows)*float64(perRow)*float64(minBytes(&p.field, d+1)) > float64(b.MaxBytes) {
			return paddedBatch{}, ErrTooLarge
		}
		if d+1 < len(sizes) {
			slots, v = slots.elements(v, index, sizes[d], p.left), v.Children[0]
		}
	}
	return paddedBatch{rows, sizes, v, slots, lengths}, nil
}

// all yields the output position and the source slot of each slot that is not filler.
func (s runs) all() iter.Seq2[int, int] {
	return func(yield func(at, slot int) bool) {
		for _, r := range s {
			for i := 0; i < r.n && r.source != filler; i++ {
				if !yield(r.at+i, r.from+i) {
					return
				}
			}
		}
	}
}

// elements returns the runs of the lists' elements, with each list padded or cut to size.
func (s runs) elements(v *vector.Vector, index slotIndex, size int, left bool) runs {
	inner := make(runs, 0, 2*v.Len)
	for _, r := range s {
		if r.source == filler {
			inner.add(filler, 0, r.n*size)
			continue
		}
		for slot := r.from; slot < r.from+r.n; slot++ {
			start, n := index.list(v, slot)
			if n = min(n, size); left {
				inner.add(filler, 0, size-n)
				inner.add(0, start, n)
			} else {
				inner.add(0, start, n)
				inner.add(filler, 0, size-n)
			}
		}
	}
	return inner
}
