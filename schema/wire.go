package schema

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/flightsrv/flightsrv/protocol"
)

// Wire returns the Arrow schema in which a dataset's fields are served.
func Wire(id string, fields []Field) *arrow.Schema {
	metadata := arrow.NewMetadata([]string{protocol.DatasetKey}, []string{id})
	return arrow.NewSchema(wireFields(fields), &metadata)
}

func wireFields(fields []Field) []arrow.Field {
	wire := make([]arrow.Field, len(fields))
	for i, f := range fields {
		wire[i] = f.wire()
	}
	return wire
}

func (f Field) wire() arrow.Field {
	var t arrow.DataType
	switch members := wireFields(f.Fields); f.DType {
	case Struct:
		t = arrow.StructOf(members...)
	case Map:
		members[0].Nullable = false
		t = arrow.MapOfFields(members[0], members[1])
	case JSON: // it needs a type of its own, since the elements of a list have no metadata here
		t, _ = extensions.NewJSONType(arrow.BinaryTypes.String) // fails only for storage that is not text
	default:
		t = f.DType.Arrow()
	}

	// An extension is written as metadata, so that no type needs registering with the library.
	extension := f.Extension
	if f.Tensor {
		extension = &Extension{fixedTensor, []byte(`{"shape":` + f.Shape.JSON() + `}`)}
		t = arrow.FixedSizeListOf(int32(Size(f.Shape)), t)
	} else {
		for _, n := range slices.Backward(f.Shape) {
			if n == Dynamic {
				t = arrow.ListOf(t)
			} else {
				t = arrow.FixedSizeListOf(int32(n), t)
			}
		}
	}

	keys, values := []string{protocol.ShapeKey}, []string{f.Shape.JSON()}
	if f.MaxShape != nil {
		keys, values = append(keys, protocol.MaxShapeKey), append(values, f.MaxShape.JSON())
	}
	if f.Padded {
		keys, values = append(keys, protocol.PaddedKey), append(values, "true")
	}
	if f.Classes != nil {
		classes, _ := json.Marshal(f.Classes) // strings always encode
		keys, values = append(keys, protocol.ClassesKey), append(values, string(classes))
	}
	if f.SparseSize > 0 {
		keys, values = append(keys, protocol.SparseSizeKey), append(values, strconv.Itoa(f.SparseSize))
	}
	if extension != nil {
		keys = append(keys, ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName)
		values = append(values, extension.Name, string(extension.Metadata))
	}
	return arrow.Field{Name: f.Name, Type: t, Nullable: f.Nullable, Metadata: arrow.NewMetadata(keys, values)}
}
