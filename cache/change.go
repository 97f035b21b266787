package cache

import (
	"fmt"
	"strings"

	"github.com/flightsrv/flightsrv/schema"
)

// typeChange describes the first field that both datasets have, and whose dtype or rank differs. It is empty
// if there is none. A field that had only nulls may take any type.
func typeChange(before, after []schema.Field) string {
	plain := func(d schema.DType) string { return strings.TrimPrefix(string(d), "large_") }
	now := byPath(after)
	for path, f := range schema.All(before) {
		next := now[path.Key()]
		if next != nil && f.DType != schema.Null && (plain(f.DType) != plain(next.DType) || len(f.Shape) != len(next.Shape)) {
			return fmt.Sprintf("column %q is %s, not %s", path, next.TypeName(), f.TypeName())
		}
	}
	return ""
}

// orderChange describes the first column that is lost or moved, or the first class that has another number.
// It is empty if there is none. New columns, and new classes after the last, do not count.
func orderChange(before, after []schema.Field) string {
	now := byPath(after)
	for path, f := range schema.All(before) {
		next := now[path.Key()]
		if next == nil {
			return fmt.Sprintf("column %q is missing", path)
		}
		for i, class := range f.Classes[:min(len(f.Classes), len(next.Classes))] {
			if next.Classes[i] != class {
				return fmt.Sprintf("class %d of column %q is %q, not %q", i, path, next.Classes[i], class)
			}
		}
	}
	places := make(map[string]int, len(after))
	for i, f := range after {
		places[f.Name] = i
	}
	for i := 1; i < len(before); i++ { // features are concatenated in this order
		if name, previous := before[i].Name, before[i-1].Name; places[name] < places[previous] {
			return fmt.Sprintf("column %q comes before %q, not after it", name, previous)
		}
	}
	return ""
}

func byPath(fields []schema.Field) map[string]*schema.Field {
	found := make(map[string]*schema.Field)
	for path, f := range schema.All(fields) {
		found[path.Key()] = f
	}
	return found
}
