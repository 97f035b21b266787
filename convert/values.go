package convert

import (
	"slices"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// checkValues is a vector.Rewriter. It refuses values that would make the parts invalid Parquet, and media that lack their bytes.
func checkValues(_ schema.Path, f *schema.Field, v *vector.Vector) (*vector.Vector, error) {
	rank := len(f.Shape)
	elements := v.Elements(rank)
	switch {
	case f.DType.IsText():
		for i := range elements.Present() {
			if text := elements.Values[elements.Lengths.Start(i):elements.Lengths.Start(i+1)]; !utf8.Valid(text) {
				return nil, v.Errorf(rank, elements.Slot(i), "%.40q is not UTF-8; correct it, or give the column the type binary with %s", text, fault.Option("types"))
			}
		}
	case f.DType == schema.Struct && len(f.Fields) == 2:
		if slot, path := firstWithoutBytes(f.Fields, elements); slot >= 0 {
			return nil, v.Errorf(rank, elements.Slot(slot), "%v", cells.PathOnlyError(path))
		}
	case f.DType == schema.Map:
		if entries := elements.Children[0]; entries.Children[0].Nulls > 0 {
			return nil, v.Errorf(rank+1, slices.Index(entries.Children[0].Valid, false), "a map has a null key; drop that entry")
		}
	}
	return v, nil
}

// firstWithoutBytes finds a struct of Hugging Face's that has a path and null bytes. It returns -1 if there is none.
func firstWithoutBytes(members []schema.Field, structs *vector.Vector) (slot int, path string) {
	names := schema.Names(members)
	b, p := slices.Index(names, "bytes"), slices.Index(names, "path")
	if b < 0 || p < 0 || len(members[p].Shape) > 0 || !members[p].DType.IsText() || (!members[b].DType.IsBytes() && members[b].DType != schema.Null) {
		return -1, ""
	}
	data, paths := structs.Children[b], structs.Children[p]
	present := 0 // the paths before this slot that are not null
	for slot, hasBytes := range data.Valid {
		if paths.Nulls > 0 && !paths.Valid[slot] {
			continue
		} else if !hasBytes {
			return slot, string(paths.Values[paths.Lengths.Start(present):paths.Lengths.Start(present+1)])
		}
		present++
	}
	return -1, ""
}
