package schema

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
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
	default:
		t = f.DType.Arrow()
	}

	// An extension is written as metadata, so that no type needs registering with the library.
	extension := f.Extension
	if f.Tensor {
		extension = &Extension{fixedTensor, []byte(`{"shape":` + f.Shape.JSON() + `}`)}
		t = arrow.FixedSizeListOf(int32(Size(f.Shape)), t)
	} else {
		if f.DType == JSON {
			extension = &Extension{Name: jsonExtension}
		}
		for _, n := range slices.Backward(f.Shape) {
			element := arrow.Field{Name: "item", Type: t, Nullable: true, Metadata: arrow.NewMetadata(extension.appendMetadata(nil, nil))}
			if extension = nil; n == Dynamic {
				t = arrow.ListOfField(element)
			} else {
				t = arrow.FixedSizeListOfField(int32(n), element)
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
	if f.Filler != nil {
		keys, values = append(keys, protocol.FillerKey), append(values, strconv.FormatInt(*f.Filler, 10))
	}
	if f.Annotation != nil {
		annotation, _ := json.Marshal(f.Annotation) // strings and bools always encode
		keys, values = append(keys, protocol.AnnotationKey), append(values, string(annotation))
	}
	if f.SparseSize > 0 {
		keys, values = append(keys, protocol.SparseSizeKey), append(values, strconv.Itoa(f.SparseSize))
	}
	return arrow.Field{Name: f.Name, Type: t, Nullable: f.Nullable, Metadata: arrow.NewMetadata(extension.appendMetadata(keys, values))}
}

// appendMetadata appends the extension's keys and values, unless e is nil.
func (e *Extension) appendMetadata(keys, values []string) (_, _ []string) {
	if e == nil {
		return keys, values
	}
	return append(keys, ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName), append(values, e.Name, string(e.Metadata))
}
