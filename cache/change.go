package cache

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/schema"
)

// columnChange describes the first difference that would break or mislead a program written for the columns
// before, if it were given those after. It is empty if there is none. New columns and new classes at the
// end of the numbering are no such difference, nor is a type for a column that had only nulls.
// parent is the path of the struct that holds the fields, with its dot.
func columnChange(parent string, before, after []schema.Field) string {
	places := make(map[string]int, len(after))
	for i, f := range after {
		places[f.Name] = i
	}
	last := -1
	for _, old := range before {
		path := parent + old.Name
		i, found := places[old.Name]
		if !found {
			return fmt.Sprintf("column %q is missing", path)
		} else if i < last && parent == "" { // columns are concatenated in their order
			return fmt.Sprintf("column %q comes before %q, not after it", path, after[last].Name)
		} else if change := fieldChange(path, old, after[i]); change != "" {
			return change
		}
		last = i
	}
	return ""
}

func fieldChange(path string, f, next schema.Field) string {
	plain := func(d schema.DType) string { return strings.TrimPrefix(string(d), "large_") }
	fits := func(old, size int) bool { return old == size || old == schema.Dynamic }
	switch {
	case f.DType == schema.Null:
		return ""
	case plain(f.DType) != plain(next.DType), !slices.EqualFunc(f.Shape, next.Shape, fits):
		return fmt.Sprintf("column %q is %s, not %s", path, next.TypeName(), f.TypeName())
	case f.SparseSize != next.SparseSize:
		return fmt.Sprintf("the vectors of column %q have %d elements, not %d", path, next.SparseSize, f.SparseSize)
	}
	for i, class := range f.Classes[:min(len(f.Classes), len(next.Classes))] {
		if next.Classes[i] != class {
			return fmt.Sprintf("class %d of column %q is %q, not %q", i, path, next.Classes[i], class)
		}
	}
	return columnChange(path+".", f.Fields, next.Fields)
}
