package transform

import (
	"maps"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// join adds the columns of concat and jagged.
func (p *Pipeline) join(all outputColumns, r protocol.Request) (outputColumns, error) {
	named := all.byName()
	for _, name := range slices.Sorted(maps.Keys(r.Concat)) {
		in, err := named.joinInputs(r.Concat[name].Columns, "concat")
		if err != nil {
			return nil, err
		}
		c, err := concatColumn(name, in, r.Concat[name].FillNulls)
		if err != nil {
			return nil, err
		}
		all, p.inputs[c] = append(all, c), in.columns
	}
	for _, name := range slices.Sorted(maps.Keys(r.Jagged)) {
		in, err := named.joinInputs(r.Jagged[name].Columns, "jagged")
		if err != nil {
			return nil, err
		}
		ids, lengths, err := jaggedColumns(name, in)
		if err != nil {
			return nil, err
		}
		all, p.inputs[ids], p.inputs[lengths] = append(all, ids, lengths), in.columns, in.columns
	}
	// A joined column stays available by its name, so a new one cannot take that.
	taken := make(map[string]bool)
	for _, c := range all {
		if taken[c.Name] && p.inputs[c] != nil {
			return nil, fault.Invalid.Errorf("%s or %s would add the column %q, and there is one already; choose another name", fault.Option("concat"), fault.Option("jagged"), c.Name)
		}
		taken[c.Name] = true
	}
	return all, nil
}

// withoutInputs leaves out the joined columns. A struct stays, since it may have other fields, and so does a column that
// is served without being named.
func (p *Pipeline) withoutInputs(all outputColumns) outputColumns {
	joined := make(map[*outputColumn]bool)
	for _, inputs := range p.inputs {
		for _, c := range inputs {
			joined[c] = !c.always && len(c.Fields) == 0
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(c *outputColumn) bool { return joined[c] && (c.owner == nil || joined[c.owner]) })
}

// joinInputs are the fields that one column joins.
type joinInputs struct {
	columns outputColumns // that have them, each once
	leaves  []leaf
}

// leaf is a field that has no fields of its own.
type leaf struct {
	name    string // dotted
	dtype   schema.DType
	shape   schema.Shape // with the lists around its structs
	column  int          // among joinInputs.columns
	members []int        // the index to follow in each struct on the way down
}

// joinInputs finds the named fields. A struct stands for all of its own. key is the request's key that names them.
func (x columnIndex) joinInputs(names []string, key string) (in joinInputs, _ error) {
	places, seen := make(map[*outputColumn]int), make(map[string]bool)
	for _, name := range names {
		c, path := x.first[name], schema.Path{name}
		if c == nil {
			if c, path = x.findField(name); c == nil {
				_, err := x.find(name, key)
				return in, err
			}
		}
		if c.conflictErr != nil {
			return in, c.conflictErr
		}
		if _, known := places[c]; !known {
			places[c], in.columns = len(in.columns), append(in.columns, c)
		}
		for _, l := range leavesOf(&c.Field, path[1:], leaf{name: c.Name, column: places[c]}) {
			if seen[l.name] {
				return in, fault.Invalid.Errorf("%s has %q twice; name it once", fault.Option(key), l.name)
			}
			in.leaves, seen[l.name] = append(in.leaves, l), true
		}
	}
	return in, nil
}

// leavesOf returns the leaves at or under a path in f. l describes the way to f.
func leavesOf(f *schema.Field, path schema.Path, l leaf) (leaves []leaf) {
	if l.dtype, l.shape = f.DType, slices.Concat(l.shape, f.Shape); f.DType == schema.Map {
		l.shape = append(l.shape, schema.Dynamic)
	}
	if len(f.Fields) == 0 || f.SparseSize > 0 {
		return []leaf{l}
	}
	for i := range f.Fields {
		if member := &f.Fields[i]; len(path) == 0 || path[0] == member.Name {
			inner := l
			inner.name, inner.members = l.name+"."+member.Name, append(slices.Clip(l.members), i)
			leaves = append(leaves, leavesOf(member, path[min(1, len(path)):], inner)...)
		}
	}
	return leaves
}

func (l leaf) typeName() string { return schema.Field{DType: l.dtype, Shape: l.shape}.TypeName() }

// build returns, for each leaf, the vectors from its column down to its values.
func (in joinInputs) build(b *Batch) (_ [][]*vector.Vector, err error) {
	columns := make([]*vector.Vector, len(in.columns))
	for i, c := range in.columns {
		if columns[i], err = c.build(b); err != nil {
			return nil, err
		}
	}
	paths := make([][]*vector.Vector, len(in.leaves))
	for i, l := range in.leaves {
		v, members := columns[l.column], l.members
		for paths[i] = append(paths[i], v); len(v.Children) > 0; paths[i] = append(paths[i], v) {
			if v.Kind == vector.Struct {
				v, members = v.Children[members[0]], members[1:]
			} else {
				v = v.Children[0]
			}
		}
	}
	return paths, nil
}

// valuesByRow counts the values that are not null in each row, given the vectors from a column down to those values.
func valuesByRow(path []*vector.Vector) vector.Lengths {
	rows := path[0].Len
	if !slices.ContainsFunc(path, func(v *vector.Vector) bool { return v.Nulls > 0 }) {
		if len(path) == 1 {
			return vector.Lengths{N: rows, Total: rows, Stride: 1}
		} else if len(path) == 2 && path[0].Kind == vector.List {
			return path[0].Lengths
		}
	}
	starts := make([]int32, rows+1)
	for row := range starts {
		starts[row] = int32(row)
	}
	for _, v := range path {
		if v.Nulls > 0 {
			slot, present := 0, 0
			for row, start := range starts {
				present, slot = present+v.PresentIn(slot, int(start)), int(start)
				starts[row] = int32(present)
			}
		}
		if v.Kind == vector.List {
			for row, start := range starts {
				starts[row] = int32(v.Lengths.Start(int(start)))
			}
		}
	}
	return vector.Lengths{N: rows, Total: path[len(path)-1].Present(), Offsets: starts}
}
