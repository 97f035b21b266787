package transform

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// perTokenColumns are the names that tokenizers and trainers give to columns with an element for each token.
var perTokenColumns = []string{"input_ids", "attention_mask", "token_type_ids", "position_ids", labelsColumn, "special_tokens_mask", "completion_mask", "assistant_masks"}

// paddings checks a request's pads, and returns one for each column, also for those in a "with".
func (all outputColumns) paddings(pads map[string]protocol.Pad, out *plan.Output) (paddings []*padding, _ error) {
	named := all.byName()
	add := func(name, key string, pad protocol.Pad) (*outputColumn, error) {
		c, err := named.find(name, key)
		if err != nil || c.conflictErr != nil {
			return c, err
		} else if slices.ContainsFunc(paddings, func(p *padding) bool { return p.column == c }) {
			return c, fault.Invalid.Errorf(`%s names %q twice; name it once`, fault.Option("pad"), name)
		}
		p, err := newPadding(c, pad)
		paddings = append(paddings, p)
		return c, err
	}
	for _, name := range slices.Sorted(maps.Keys(pads)) {
		pad := pads[name]
		first, err := add(name, "pad", pad)
		if err != nil {
			return nil, err
		}
		for _, other := range slices.Sorted(maps.Keys(pad.With)) {
			pad.Value, pad.Mask = pad.With[other], ""
			c, err := add(other, "pad.with", pad)
			if err != nil {
				return nil, err
			} else if first.hasStoredLengths() && c.hasStoredLengths() {
				out.Alike = append(out.Alike, plan.SameLength{Column: c.dimsFrom, As: first.dimsFrom, Key: "pad.with"})
			}
		}
	}
	for _, p := range paddings {
		if longest := p.longest[0]; p.truncate && longest != schema.Dynamic && p.column.hasStoredLengths() {
			out.Truncated[p.column.dimsFrom] = longest
		}
	}
	return paddings, nil
}

// hasStoredLengths reports whether the column's first dimension is that of a stored column.
func (c *outputColumn) hasStoredLengths() bool { return c.dimsFrom != "" && c.addedDims == 0 }

// checkSides refuses to move tokens away from the columns that have an element for each.
func checkSides(paddings []*padding, served []*outputColumn) error {
	for _, p := range paddings {
		if !p.left || !slices.Contains(served, p.column) {
			continue
		}
		for _, c := range served {
			hasOwn := slices.ContainsFunc(paddings, func(other *padding) bool { return other.column == c })
			if !hasOwn && c.owner == nil && !c.Shape.Static() && slices.Contains(perTokenColumns, c.Name) {
				return fault.Invalid.Errorf(`%s fills %q on the left, so %q would not line up with it; name that in "with", or give it an entry of its own`, fault.Option("pad"), p.column.Name, c.Name)
			}
		}
	}
	return nil
}

// budgetMultiple returns the multiple that max_tokens must round lengths up to, so that padded batches fit the budget.
func budgetMultiple(m protocol.MaxTokens, paddings []*padding) (int, error) {
	paddings = slices.DeleteFunc(slices.Clone(paddings), func(p *padding) bool { return !slices.Contains(m.Columns(), p.column.stored) })
	multiple := 1
	for _, p := range paddings {
		multiple = max(multiple, p.multiple[0])
	}
	multiple = cmp.Or(m.Multiple, multiple)
	for _, p := range paddings {
		switch c, pad := p.column, p.options; {
		case p.dims[0] == 0 && len(pad.Length) > 0 && pad.Length[0] != schema.Dynamic:
			return 0, fault.Invalid.Errorf(`%s and a fixed "length" in the "pad" of %q cannot go together: all rows would be of one length, so %s sets a batch's tokens; to cut only the long rows, give "max_length"`, fault.Option("max_tokens"), c.Name, fault.Option("batch_size"))
		case c.dimsFrom == "" && (pad.Multiple != nil || pad.Length != nil):
			return 0, fault.Invalid.Errorf(`%s cannot allow for the "pad" of %q, since it counts lengths from before the reshape; pad to the batch's longest, or declare the shape when converting`, fault.Option("max_tokens"), c.Name)
		case multiple%p.multiple[0] != 0:
			return 0, fault.Invalid.Errorf(`%s is %d and that of "pad" is %d, so batches would pass the budget; leave the first out, and pad all its columns to one multiple`, fault.Option("max_tokens.multiple"), multiple, p.multiple[0])
		}
	}
	return multiple, nil
}

func newPadding(c *outputColumn, pad protocol.Pad) (p *padding, err error) {
	p = &padding{column: c, options: pad, field: c.Field, truncate: pad.Truncate, left: pad.Side == protocol.Left}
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
	misfits := func(sizes protocol.Sizes) bool { return sizes != nil && len(sizes) != len(p.dims) }
	switch {
	case len(c.Shape) == 0:
		return nil, fault.Invalid.Errorf(`%s names %q, which holds single %s values; name a column of arrays`, fault.Option("pad"), c.Name, c.DType)
	case c.packed && c.Shape.Static():
		return nil, fault.Invalid.Errorf(`%s names %q, whose rows "pack" fills to their length already; give the filler in "pack.value" or "pack.with"`, fault.Option("pad"), c.Name)
	case misfits(pad.Length) || misfits(pad.MaxLength) || misfits(pad.Multiple):
		return nil, fault.Invalid.Errorf(`%s of %q, which is of shape %s, takes a list of %d as "length", "max_length" or "multiple": a size or null for each dynamic dimension`, fault.Option("pad"), c.Name, c.Shape, len(p.dims))
	}
	p.sizes = slices.Clone(c.Shape[:slices.Max(p.dims)+1])
	p.multiple, p.longest = slices.Repeat([]int{1}, len(p.sizes)), slices.Repeat(schema.Shape{schema.Dynamic}, len(p.sizes))
	for i, d := range p.dims {
		if err := p.setDimension(d, sizeAt(pad.Length, i), sizeAt(pad.MaxLength, i), max(sizeAt(pad.Multiple, i), 1)); err != nil {
			return nil, err
		}
	}
	p.taker, err = c.fillerTaker(pad.Value, "pad.value")
	return p, err
}

func sizeAt(sizes protocol.Sizes, i int) int {
	if sizes == nil {
		return schema.Dynamic
	}
	return sizes[i]
}

func (p *padding) setDimension(d, length, maxLength, multiple int) error {
	p.multiple[d], p.longest[d] = multiple, maxLength
	switch {
	case length != schema.Dynamic && maxLength != schema.Dynamic:
		return fault.Invalid.Errorf(`%s of %q has both "length" and "max_length"; leave one out`, fault.Option("pad"), p.field.Name)
	case length != schema.Dynamic:
		p.sizes[d], p.longest[d] = length, length
	case p.sizes[d] != schema.Dynamic:
		p.sizes[d] = p.paddedSize(d, p.sizes[d])
	}
	if longest := p.longest[d]; longest != schema.Dynamic && longest%multiple != 0 {
		return fault.Invalid.Errorf(`%s of %q has the %q %d, which is no "multiple" of %d; leave one out`, fault.Option("pad"), p.field.Name, p.limitKey(d), longest, multiple)
	}
	return nil
}

// paddedSize returns the size of a dimension without a fixed length, given its longest list.
func (p *padding) paddedSize(d, longest int) int {
	if p.longest[d] != schema.Dynamic {
		longest = min(longest, p.longest[d])
	}
	return order.RoundUp(longest, p.multiple[d])
}

// limitKey returns the option that limits a dimension.
func (p *padding) limitKey(d int) string {
	if sizeAt(p.options.MaxLength, slices.Index(p.dims, d)) != schema.Dynamic {
		return "max_length"
	}
	return "length"
}

func (p *padding) tooLong(d int) fault.Text {
	return fault.Textf(`the %q in "pad" is %d; raise %[1]q, add "truncate": true, or %[3]s`, p.limitKey(d), p.longest[d], orFilter)
}
