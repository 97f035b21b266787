package convert

import (
	"slices"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/internal/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// checkValues is a vector.Rewriter. It refuses values that would make the parts invalid Parquet.
func checkValues(_ schema.Path, f *schema.Field, v *vector.Vector) (*vector.Vector, error) {
	rank := len(f.Shape)
	elements := v.Elements(rank)
	switch {
	case f.DType.IsText():
		for i := range elements.Present() {
			if text := elements.Values[elements.Lengths.Start(i):elements.Lengths.Start(i+1)]; !utf8.Valid(text) {
				return nil, v.Errorf(rank, elements.Slot(i), "%.40q is not UTF-8; mend it, or give the column the --type binary", text)
			}
		}
	case f.DType == schema.Map:
		if entries := elements.Children[0]; entries.Children[0].Nulls > 0 {
			return nil, v.Errorf(rank+1, slices.Index(entries.Children[0].Valid, false), "a map has a null key; drop that entry")
		}
	}
	return v, nil
}
