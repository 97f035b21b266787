package source

import (
	"encoding/base64"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/wire/validate"
	"github.com/flightsrv/flightsrv/schema"
)

const arrowSchemaKey = "ARROW:schema"

// originFields returns those of the Arrow schema that a writer left in the footer. The Parquet types serve without them.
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

// withTimes gives INT96 the unit that the user wants, and takes back the UTC that the library gives it,
// since it states no zone. It counts the leaves that it passes.
func (f *footer) withTimes(field arrow.Field, path string, leaf *int, r *reading.Rules) arrow.Field {
	switch storage, extension := schema.SplitExtension(field); t := storage.(type) {
	case *arrow.MapType:
		key := f.withTimes(t.KeyField(), path+".key", leaf, r)
		field.Type = arrow.MapOfFields(key, f.withTimes(t.ItemField(), path+".value", leaf, r))
	case *arrow.ListType:
		field.Type = arrow.ListOfField(f.withTimes(t.ElemField(), path, leaf, r))
	case *arrow.StructType:
		members := t.Fields()
		for i, m := range members {
			members[i] = f.withTimes(m, path+"."+m.Name, leaf, r)
		}
		if extension == nil {
			field.Type = arrow.StructOf(members...)
		}
	default:
		if f.Schema.Column(*leaf).PhysicalType() == parquet.Types.Int96 {
			field.Type = &arrow.TimestampType{Unit: arrow.Nanosecond}
			if wanted, isTime := r.TypeOf(path).Arrow().(*arrow.TimestampType); isTime {
				field.Type = &arrow.TimestampType{Unit: wanted.Unit}
			}
		}
		*leaf++
	}
	return field
}

// restoreFields gives the types that the pages decode to what only the origin knows: time zones,
// durations, fixed sizes and extensions. No change alters how the values are laid out.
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
