package parquet

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/wire/validate"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

const arrowSchemaKey = "ARROW:schema"

// originFields returns the fields of the Arrow schema that the writer left in the footer, or nil if it cannot be read.
func originFields(notes string) []arrow.Field {
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(notes, "="))
	if err != nil || len(data) == 0 || validate.Message(validate.Unframe(data)) != nil {
		return nil
	}
	origin, err := flight.DeserializeSchema(data, memory.DefaultAllocator)
	if err != nil {
		return nil
	}
	return origin.Fields()
}

// withTimes gives INT96 the unit that the user wants, and no zone, where the library assumes UTC.
// It advances leaf past the field's leaves.
func (p *parquetFile) withTimes(field arrow.Field, path string, leaf *int, r *reading.Rules) arrow.Field {
	switch storage, extension := schema.SplitExtension(field); t := storage.(type) {
	case *arrow.MapType:
		key := p.withTimes(t.KeyField(), path+".key", leaf, r)
		field.Type = arrow.MapOfFields(key, p.withTimes(t.ItemField(), path+".value", leaf, r))
	case *arrow.ListType:
		field.Type = arrow.ListOfField(p.withTimes(t.ElemField(), path, leaf, r))
	case *arrow.StructType:
		members := t.Fields()
		for i, m := range members {
			members[i] = p.withTimes(m, path+"."+m.Name, leaf, r)
		}
		if extension == nil {
			field.Type = arrow.StructOf(members...)
		}
	default:
		if p.Schema.Column(*leaf).PhysicalType() == parquet.Types.Int96 {
			field.Type = &arrow.TimestampType{Unit: arrow.Nanosecond}
			if wanted, isTime := r.TypeOf(path).Arrow().(*arrow.TimestampType); isTime {
				field.Type = &arrow.TimestampType{Unit: wanted.Unit}
			}
		}
		*leaf++
	}
	return field
}

// restoreFields adds to the Parquet types what only the writer's Arrow schema has: time zones,
// durations, fixed sizes, extensions and annotations.
func restoreFields(plain, origin []arrow.Field) []arrow.Field {
	for i := range min(len(plain), len(origin)) {
		if plain[i].Name == origin[i].Name {
			plain[i] = restoreField(plain[i], origin[i])
		}
	}
	return plain
}

func restoreField(plain, origin arrow.Field) arrow.Field {
	storage, extension := schema.SplitExtension(origin)
	if dictionary, ok := storage.(*arrow.DictionaryType); ok {
		storage = dictionary.ValueType
	}
	plain.Type = restoreType(plain.Type, storage)
	_, nested := storage.(arrow.NestedType)
	if extension != nil && (nested || arrow.TypeEqual(plain.Type, storage)) {
		plain.Metadata = arrow.NewMetadata(
			[]string{ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName},
			[]string{extension.Name, string(extension.Metadata)})
	}
	if mark, found := origin.Metadata.GetValue(protocol.AnnotationKey); found {
		all := plain.Metadata.ToMap()
		all[protocol.AnnotationKey] = mark
		plain.Metadata = arrow.MetadataFrom(all)
	}
	return plain
}

func restoreType(plain, origin arrow.DataType) arrow.DataType {
	switch p := plain.(type) {
	case *arrow.MapType:
		if o, ok := origin.(*arrow.MapType); ok {
			return arrow.MapOfFields(restoreField(p.KeyField(), o.KeyField()), restoreField(p.ItemField(), o.ItemField()))
		}
	case *arrow.ListType:
		switch o := origin.(type) {
		case *arrow.FixedSizeListType:
			return arrow.FixedSizeListOfField(o.Len(), restoreField(p.ElemField(), o.ElemField()))
		case arrow.ListLikeType:
			return arrow.ListOfField(restoreField(p.ElemField(), o.ElemField()))
		}
	case *arrow.StructType:
		if o, ok := origin.(*arrow.StructType); ok {
			return arrow.StructOf(restoreFields(p.Fields(), o.Fields())...)
		}
	case *arrow.TimestampType:
		if o, ok := origin.(*arrow.TimestampType); ok && p.TimeZone != "" {
			return &arrow.TimestampType{Unit: p.Unit, TimeZone: o.TimeZone}
		}
	}
	switch [2]arrow.Type{plain.ID(), origin.ID()} {
	case [2]arrow.Type{arrow.INT64, arrow.DURATION}, [2]arrow.Type{arrow.STRING, arrow.LARGE_STRING}, [2]arrow.Type{arrow.BINARY, arrow.LARGE_BINARY}:
		return origin
	}
	return plain
}

// rangeIndex is a named index of evenly spaced integers, for which pandas writes no column.
type rangeIndex struct {
	Name              string
	Start, Stop, Step int64
}

// findRangeIndex returns nil unless the index has a value for each row: pandas copies a frame's metadata into each of its partitions.
func findRangeIndex(notes string, rows int64) *rangeIndex {
	var saved struct {
		Indexes []rangeIndex `json:"index_columns"`
	}
	if json.Unmarshal([]byte(notes), &saved) != nil || len(saved.Indexes) != 1 {
		return nil
	}
	x := &saved.Indexes[0]
	if short := x.Stop - (x.Start + (rows-1)*x.Step); x.Name == "" || x.Step == 0 || short == 0 || (short < 0) != (x.Step < 0) || max(short, -short) > max(x.Step, -x.Step) {
		return nil
	}
	return x
}

func (x *rangeIndex) field() arrow.Field {
	return arrow.Field{Name: x.Name, Type: arrow.PrimitiveTypes.Int64, Nullable: true}
}

func (x *rangeIndex) values(other arrow.Array, firstRow int64) (arrow.Array, error) {
	values := array.NewInt64Builder(memory.DefaultAllocator)
	for n := range int64(other.Len()) {
		values.Append(x.Start + (firstRow+n)*x.Step)
	}
	return values.NewArray(), nil
}
