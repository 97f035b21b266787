package convert

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// outputColumn is a stored column. Its members are indexes among the columns that are read.
type outputColumn struct {
	name    string // of a stack; empty for a column that is kept as it is
	members []int
}

// stack gives the members of each stack one type. It returns the output columns, among which a
// stack takes the place of its first member.
func stack(read []schema.Field, r *reading.Rules) ([]outputColumn, error) {
	var outputs []outputColumn
	owners := make(map[int]string)
	for _, name := range slices.Sorted(maps.Keys(r.Stack)) {
		out := outputColumn{name: name}
		for _, pattern := range reading.Patterns(r.Stack[name]) {
			for i, f := range read {
				if !pattern.Matches(f.Name) {
					continue
				}
				if owner, taken := owners[i]; taken {
					return nil, fault.Errorf("column %q is in the stack %q already; give %s each column once", f.Name, owner, fault.Option("stack"))
				}
				owners[i], out.members = name, append(out.members, i)
			}
		}
		if err := out.align(read, r.TypeOf(name)); err != nil {
			return nil, fmt.Errorf("the stack %q: %w", name, err)
		}
		outputs = append(outputs, out)
	}
	for i, f := range read {
		if _, stacked := owners[i]; stacked {
			continue
		}
		if _, clashes := r.Stack[f.Name]; clashes {
			return nil, fault.Errorf("a column is named %q already; give %s another name", f.Name, fault.Option("stack"))
		}
		outputs = append(outputs, outputColumn{members: []int{i}})
	}
	slices.SortFunc(outputs, func(a, b outputColumn) int { return slices.Min(a.members) - slices.Min(b.members) })
	return outputs, nil
}

// align gives the members the declared dtype, or else one that holds them all. Among numbers, a bool is 0 or 1.
func (out outputColumn) align(read []schema.Field, declared schema.DType) error {
	hasNumbers := slices.ContainsFunc(out.members, func(i int) bool { return read[i].DType.IsNumber() })
	common := []schema.Field{{DType: schema.Null, Shape: schema.Shape{}}}
	for _, i := range out.members {
		f := read[i]
		if f.DType == schema.Bool && hasNumbers {
			f.DType = "uint8"
		}
		if err := retype(f.Name, &f, declared); err != nil {
			return err
		}
		f.Name, f.Extension, f.Classes, f.Filler, f.Annotation = "", nil, nil, nil, nil
		both, err := schema.Unify(common, []schema.Field{f})
		if err != nil || f.Fields != nil || len(f.Shape) >= schema.MaxDepth {
			return fault.Errorf("column %q is %s, which does not go with %s; leave it out, or give it another type with %s", read[i].Name, read[i].TypeName(), common[0].TypeName(), fault.Option("types"))
		}
		common = both
	}
	for _, i := range out.members {
		common[0].Name = read[i].Name
		read[i] = common[0]
	}
	return nil
}

// castFloats casts the floats to a dtype, except for those that the user has given a type.
func (out outputColumn) castFloats(read []schema.Field, to schema.DType, r *reading.Rules) {
	for _, i := range out.members {
		for path, f := range schema.All(read[i : i+1]) {
			if f.DType.IsFloat() && f.DType != to && !r.Declares(cmp.Or(out.name, path.String())) {
				f.DType, f.Extension = to, nil
			}
		}
	}
}

func (out outputColumn) field(read []schema.Field) schema.Field {
	f := read[out.members[0]]
	if out.name != "" {
		f.Name, f.Shape = out.name, slices.Concat(schema.Shape{len(out.members)}, f.Shape)
	}
	return f
}

func (out outputColumn) column(read []fromarrow.Reader) fromarrow.Reader {
	if out.name == "" {
		return read[out.members[0]]
	}
	members := make(fromarrow.Stack, len(out.members))
	for n, i := range out.members {
		members[n] = read[i]
	}
	return members
}
