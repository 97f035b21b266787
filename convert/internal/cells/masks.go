package cells

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture"
	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// CheckMasks fails if turning a photo upright would leave a mask in its row sideways. The batch starts at firstRow.
func CheckMasks(encodings map[string]Encoding, declared []arrow.Field, columns []arrow.Array, firstRow int64) error {
	var photos, masks []int
	for i, f := range declared {
		if e := encodings[f.Name]; e.Upright && e.Index {
			masks = append(masks, i)
		} else if e.Upright {
			photos = append(photos, i)
		}
	}
	for _, mask := range masks {
		for _, photo := range photos {
			for row := range columns[mask].Len() {
				if picture.Misaligned(imageAt(columns[photo], row), imageAt(columns[mask], row)) {
					return &vector.RowError{Column: schema.Path{declared[mask].Name}, Row: firstRow + int64(row), Reason: fault.Textf(
						"the mask fits %q only as they are stored, and not once they are turned as their EXIF says; pass %s", declared[photo].Name, fault.Option("exif", false))}
				}
			}
		}
	}
	return nil
}

// imageAt returns the bytes of a row's image, or "" if it has none or a list of them.
func imageAt(a arrow.Array, row int) string {
	if a.IsNull(row) {
		return ""
	}
	switch a := a.(type) {
	case *array.Struct:
		return imageAt(member(a, "bytes"), row)
	case *array.Dictionary:
		return imageAt(a.Dictionary(), a.GetValueIndex(row))
	}
	if _, isBytes := a.DataType().(arrow.BinaryDataType); isBytes {
		return fromarrow.Bytes(a)(row)
	}
	return ""
}
