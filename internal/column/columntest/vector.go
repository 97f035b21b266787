package columntest

import "github.com/flightsrv/flightsrv/internal/column/vector"

// Vectors returns the columns as vectors, which it builds one value at a time.
func (t Table) Vectors() []*vector.Vector {
	vectors := make([]*vector.Vector, len(t.Fields))
	for i, f := range t.Fields {
		vectors[i] = vector.New(f)
		for _, value := range t.Columns[i] {
			appendValue(vectors[i], value)
		}
	}
	return vectors
}

func appendValue(v *vector.Vector, value any) {
	v.AppendSlots(value != nil, 1)
	switch value := value.(type) {
	case []byte:
		if v.Values = append(v.Values, value...); v.Kind == vector.Bytes {
			v.Lengths.Append(len(value), 1)
		}
	case []any:
		if v.Kind == vector.List {
			v.Lengths.Append(len(value), 1)
		}
		for i, inner := range value {
			appendValue(v.Children[min(i, len(v.Children)-1)], inner) // a list has one child
		}
	}
}

// FromVector returns the values of a vector. It reads them through LoadAt, if that is set.
func FromVector(v *vector.Vector) []any {
	var children [][]any
	for _, child := range v.Children {
		children = append(children, FromVector(child))
	}
	data := v.Values
	if v.LoadAt != nil {
		data = make([]byte, v.Lengths.Total+v.Present()*v.Width)
		v.LoadAt(data, 0)
	}
	values, i := make([]any, v.Len), 0
	for slot := range values {
		if v.Nulls > 0 && !v.Valid[slot] {
			continue
		}
		switch v.Kind {
		case vector.Fixed:
			values[slot] = append([]byte{}, data[i*v.Width:][:v.Width]...)
		case vector.Bytes:
			values[slot] = append([]byte{}, data[v.Lengths.Start(i):v.Lengths.Start(i+1)]...)
		case vector.List:
			values[slot] = append([]any{}, children[0][v.Lengths.Start(i):v.Lengths.Start(i+1)]...)
		case vector.Struct:
			members := make([]any, len(children))
			for j, child := range children {
				members[j] = child[i]
			}
			values[slot] = members
		}
		i++
	}
	return values
}
