package transform

import (
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// storedColumns returns every column that any source has.
func storedColumns(sources []*plan.Source, mixed bool) (all outputColumns) {
	places := make(map[string][]int) // of a column in each source, or -1
	for i, source := range sources {
		for j, f := range source.Fields {
			if places[f.Name] == nil {
				places[f.Name] = slices.Repeat([]int{-1}, len(sources))
				all = append(all, &outputColumn{Field: f, stored: f.Name, dimsFrom: f.Name})
			}
			places[f.Name][i] = j
		}
	}
	for _, c := range all {
		if at := places[c.Name]; mixed {
			c.merge(sources, at)
		} else {
			c.build = func(b *Batch) (*vector.Vector, error) { return b.Stored[0][at[0]], nil }
			if c.ServedAs != "" {
				c.widen(c.ServedAs)
			}
		}
	}
	return all
}

// widen converts a column of integers to a wider dtype.
func (c *outputColumn) widen(to schema.DType) {
	narrow := c.Field
	c.SetDType(to)
	convert := converter(c.Name, &narrow, new(c.Field), 0, orFilter)
	c.then(func(b *Batch, v *vector.Vector) (*vector.Vector, error) { return convert(b, v), nil })
}

// merge unifies a column across the sources of a mix. places has its index in each.
func (c *outputColumn) merge(sources []*plan.Source, places []int) {
	unified, fields := absent(c.Name, 0), make([]schema.Field, len(sources))
	unified.Nullable = false
	remedy := fault.Textf("leave the column out of %s, or convert the mix's datasets alike", fault.Option("columns"))
	for i, source := range sources {
		if fields[i] = absent(c.Name, source.Rows); places[i] >= 0 {
			fields[i] = source.Fields[places[i]]
		} else if c.missingErr == nil {
			c.missingErr = fault.Invalid.Errorf(`the mix's dataset %.64q has no column %q; say in %s which to serve, or drop it in %s. If you name it there, it is null where it is missing`,
				source.Asked.Dataset, c.Name, fault.Option("columns"), fault.Option("transforms"))
		}
		both, err := schema.Unify([]schema.Field{unified}, fields[i:i+1])
		if base := fields[i].IndexBase; base != nil && slices.ContainsFunc(fields[:i], func(f schema.Field) bool { return f.IndexBase != nil && *f.IndexBase != *base }) {
			err = fault.Errorf("the source of its column %q counts features from %d, and theirs do not", c.Name, *base)
		}
		if err != nil {
			c.conflictErr = fault.Invalid.Errorf(`the mix's dataset %.64q does not go with those before it: %w; %s`, source.Asked.Dataset, err, remedy)
			return
		}
		unified = schema.Clone(both)[0]
	}
	if unified.ServedAs != "" { // so each source is converted once
		unified.SetDType(unified.ServedAs)
	}
	mergeStats(&unified, fields)
	c.Field = unified
	c.refresh()

	converters := make([]conversion, len(sources))
	for i := range sources {
		converters[i] = converter(c.Name, &fields[i], &unified, 0, remedy)
	}
	c.build = func(b *Batch) (*vector.Vector, error) {
		if b.Merged {
			return converters[0](b, b.Stored[0][places[0]]), nil
		}
		vectors := make([]*vector.Vector, len(sources))
		for i, stored := range b.Stored {
			if stored != nil && places[i] >= 0 {
				vectors[i] = converters[i](b, stored[places[i]])
			} else if stored != nil {
				vectors[i] = nulls(&unified, 0, len(b.Sources))
			}
		}
		if len(b.Sources) > 0 && canInterleave(vectors) {
			return interleave(vectors, b.sourceSlots, len(b.Sources)), nil
		}
		return taker{}.take(&unified, 0, vectors, b.runsOfSources()), nil
	}
}

// absent stands for a field in a source that lacks it.
func absent(name string, rows int64) schema.Field {
	return schema.Field{Name: name, DType: schema.Null, Nullable: true, Nulls: rows}
}

// mergeStats sets a unified field's counts and bounds from those of its sources.
func mergeStats(f *schema.Field, sources []schema.Field) {
	f.Nulls, f.InnerNulls, f.Lengths, f.MaxShape = 0, 0, nil, nil
	bounds := slices.Clone(f.Shape)
	for _, source := range sources {
		f.Nulls, f.InnerNulls = f.Nulls+source.Nulls, f.InnerNulls+source.InnerNulls
		for d, n := range source.Bounds() {
			bounds[d] = max(bounds[d], n)
		}
		if source.DType != schema.Null && source.SparseSize != f.SparseSize {
			f.SparseSize = 0
		}
	}
	if !f.Shape.Static() {
		for _, n := range bounds {
			f.MaxShape = append(f.MaxShape, max(n, 0))
		}
	}
	for i := range f.Fields {
		var members []schema.Field
		for _, source := range sources {
			if source.DType != schema.Null {
				member, _ := memberOf(&source, f.Fields[i].Name)
				members = append(members, *member)
			}
		}
		mergeStats(&f.Fields[i], members)
	}
}

// memberOf returns a struct's field and its index, or an absent field and -1.
func memberOf(f *schema.Field, name string) (*schema.Field, int) {
	i := slices.IndexFunc(f.Fields, func(member schema.Field) bool { return member.Name == name })
	if i < 0 {
		return new(absent(name, 1)), i
	}
	return &f.Fields[i], i
}

// runsOfSources returns the rows of a mix, in runs from one source.
func (b *Batch) runsOfSources() runs {
	if len(b.sourceRuns) == 0 {
		given := make([]int, len(b.Stored))
		for _, source := range b.Sources {
			b.sourceRuns.add(int(source), given[source], 1)
			given[source]++
		}
	}
	return b.sourceRuns
}

func indexColumns(mixed bool) outputColumns {
	all := outputColumns{{
		Field: schema.Field{Name: protocol.RowColumn, DType: schema.Int64}, always: true,
		build: func(b *Batch) (*vector.Vector, error) { return vectorOf(b.Indexes), nil },
	}}
	if !mixed {
		return all
	}
	return append(all, &outputColumn{
		Field: schema.Field{Name: protocol.SourceColumn, DType: schema.Int32}, always: true,
		build: func(b *Batch) (*vector.Vector, error) { return vectorOf(b.Sources), nil },
	})
}

func seedColumn() *outputColumn {
	return &outputColumn{
		Field: schema.Field{Name: protocol.SeedColumn, DType: schema.Int64},
		build: func(b *Batch) (*vector.Vector, error) { return vectorOf(b.Seeds), nil },
	}
}

func maskColumn() *outputColumn {
	return &outputColumn{Field: schema.Field{Name: protocol.ValidColumn, DType: schema.Bool}, build: func(b *Batch) (*vector.Vector, error) {
		return &vector.Vector{Width: 1, Len: b.Rows, LoadAt: func(dst []byte, from int) {
			genuine := min(max(b.Genuine-from, 0), len(dst))
			repeat(dst[:genuine], []byte{1}, 0)
			clear(dst[genuine:])
		}}, nil
	}}
}
