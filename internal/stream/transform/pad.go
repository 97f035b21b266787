package transform

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// padding is a protocol.Pad, checked against its column.
type padding struct {
	taker
	field    schema.Field // before padding
	dims     []int        // the padded dimensions
	sizes    schema.Shape // up to the last of dims; dynamic where the batch decides
	multiple []int        // for each of sizes
	truncate bool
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

func tooLong(size int) fault.Text {
	return fault.Textf(`the "length" in "pad" is %d; raise "length", add "truncate": true, or %s`, size, orFilter)
}

func (all outputColumns) pad(pads map[string]protocol.Pad) (outputColumns, error) {
	named := all.byName()
	for _, name := range slices.Sorted(maps.Keys(pads)) {
		c, err := named.find(name, "pad")
		if err != nil {
			return nil, err
		} else if c.conflictErr != nil {
			continue
		}
		p, err := newPadding(c, pads[name])
		if err != nil {
			return nil, err
		}
		scan := oncePerBatch(c, p.scan)
		all = slices.Insert(all, slices.Index(all, c)+1, p.lengthColumn(c, scan))
		p.apply(c, scan)
	}
	return all, nil
}

// multiple returns the multiple that max_tokens must round lengths up to, so that padded batches fit the budget.
func (all outputColumns) multiple(m protocol.MaxTokens, pads map[string]protocol.Pad) (int, error) {
	for _, c := range all {
		pad, ok := pads[c.Name]
		if !ok || c.conflictErr != nil || c.stored != m.Column {
			continue
		}
		p, err := newPadding(c, pad)
		switch {
		case err != nil:
			return 0, err
		case p.dims[0] == 0 && len(pad.Length) > 0 && pad.Length[0] != schema.Dynamic:
			return 0, fault.Invalid.Errorf(`%s and a fixed "length" in the "pad" of %q cannot go together: all rows would be of one length, so %s sets a batch's tokens`, fault.Option("max_tokens"), c.Name, fault.Option("batch_size"))
		case c.dimsFrom == "" && (pad.Multiple != nil || pad.Length != nil):
			return 0, fault.Invalid.Errorf(`%s cannot allow for the "pad" of %q, since it counts lengths from before the reshape; pad to the batch's longest, or declare the shape when converting`, fault.Option("max_tokens"), c.Name)
		case m.Multiple%p.multiple[0] != 0:
			return 0, fault.Invalid.Errorf(`%s is %d and that of "pad" is %d, so batches would pass the budget; leave the first out`, fault.Option("max_tokens.multiple"), m.Multiple, p.multiple[0])
		}
		return cmp.Or(m.Multiple, p.multiple[0]), nil
	}
	return cmp.Or(m.Multiple, 1), nil
}

func newPadding(c *outputColumn, pad protocol.Pad) (p *padding, err error) {
	p = &padding{field: c.Field, truncate: pad.Truncate}
	for d, n := range c.Shape {
		if n == schema.Dynamic {
			p.dims = append(p.dims, d)
		}
	}
	if p.dims == nil { // the rows may have equal lengths by chance
		p.dims = []int{min(c.addedDims, max(len(c.Shape)-1, 0))}
	}
	if len(pad.Multiple) == 1 {
		pad.Multiple = slices.Repeat(pad.Multiple, len(p.dims))
	}
	switch {
	case len(c.Shape) == 0:
		return nil, fault.Invalid.Errorf(`%s names %q, which holds single %s values; name a column of arrays`, fault.Option("pad"), c.Name, c.DType)
	case c.packed && c.Shape.Static():
		return nil, fault.Invalid.Errorf(`%s names %q, whose rows "pack" fills to their length already; give the filler in "pack.value" or "pack.with"`, fault.Option("pad"), c.Name)
	case (pad.Length != nil && len(pad.Length) != len(p.dims)) || (pad.Multiple != nil && len(pad.Multiple) != len(p.dims)):
		return nil, fault.Invalid.Errorf(`%s of %q, which is of shape %s, takes a list of %d as "length" or "multiple": a size or null for each dynamic dimension`, fault.Option("pad"), c.Name, c.Shape, len(p.dims))
	}
	p.sizes = slices.Clone(c.Shape[:slices.Max(p.dims)+1])
	p.multiple = slices.Repeat([]int{1}, len(p.sizes))
	for i, d := range p.dims {
		if pad.Multiple != nil {
			p.multiple[d] = max(pad.Multiple[i], 1)
		}
		if pad.Length != nil && pad.Length[i] != schema.Dynamic {
			if p.sizes[d] = pad.Length[i]; p.sizes[d]%p.multiple[d] != 0 {
				return nil, fault.Invalid.Errorf(`%s of %q has the "length" %d, which is no "multiple" of %d; leave one out`, fault.Option("pad"), c.Name, p.sizes[d], p.multiple[d])
			}
		} else if p.sizes[d] != schema.Dynamic {
			p.sizes[d] = order.RoundUp(p.sizes[d], p.multiple[d])
		}
	}
	p.taker, err = c.fillerTaker(pad.Value, "pad.value")
	return p, err
}

func (p *padding) apply(c *outputColumn, scan func(*Batch) (paddedBatch, error)) {
	c.Shape, c.MaxShape = slices.Clone(c.Shape), slices.Clone(c.Bounds())
	for _, d := range p.dims {
		if size := p.sizes[d]; size != schema.Dynamic {
			if size < c.MaxShape[d] && !p.truncate && c.dimsFrom != "" && d >= c.addedDims {
				c.limits = append(c.limits, plan.LengthLimit{Column: c.dimsFrom, Dim: d - c.addedDims, Max: size, Remedy: tooLong(size)})
			}
			c.Shape[d], c.MaxShape[d] = size, size
		} else if c.MaxShape[d] != schema.Dynamic {
			c.MaxShape[d] = order.RoundUp(c.MaxShape[d], p.multiple[d])
		}
	}
	c.Nulls, c.Lengths, c.Padded = 0, nil, true
	c.refresh()
	c.build = func(b *Batch) (*vector.Vector, error) {
		m, err := scan(b)
		if err != nil {
			return nil, err
		}
		elements := m.slots.elements(m.last, m.last.Indexes(), m.sizes[len(m.sizes)-1])
		return shaped(m.rows, m.sizes, p.take(&p.field, len(m.sizes), m.last.Children, elements)), nil
	}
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
			if size := sizes[d]; size != schema.Dynamic && n > size {
				if !p.truncate {
					return paddedBatch{}, fault.Invalid.Errorf("row %d of the batch: column %q has a length of %d, and %s", at/perRow, p.field.Name, n, tooLong(size))
				}
				n = size
			}
			if longest = max(longest, n); reported >= 0 {
				kept := &lengths[at/(perRow/listsInRow)*len(p.dims)+reported]
				*kept = max(*kept, int32(n))
			}
		}
		if sizes[d] == schema.Dynamic {
			sizes[d] = order.RoundUp(longest, p.multiple[d])
		}
		perRow *= sizes[d]
		if float64(rows)*float64(perRow)*float64(minBytes(&p.field, d+1)) > float64(b.MaxBytes) {
			return paddedBatch{}, ErrTooLarge
		}
		if d+1 < len(sizes) {
			slots, v = slots.elements(v, index, sizes[d]), v.Children[0]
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
func (s runs) elements(v *vector.Vector, index slotIndex, size int) runs {
	inner := make(runs, 0, 2*v.Len)
	for _, r := range s {
		if r.source == filler {
			inner.add(filler, 0, r.n*size)
			continue
		}
		for slot := r.from; slot < r.from+r.n; slot++ {
			start, n := index.list(v, slot)
			inner.add(0, start, min(n, size))
			inner.add(filler, 0, max(size-n, 0))
		}
	}
	return inner
}
