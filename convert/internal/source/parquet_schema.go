package source

import (
	"encoding/base64"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/flightsrv/flightsrv/internal/ipcguard"
	"github.com/flightsrv/flightsrv/schema"
)

// takeOriginSchema returns the Arrow schema that a writer left in the footer, or nil, and hides
// it from the library. Acting on it, the library fails on durations and on null fixed-size lists.
func takeOriginSchema(footer *metadata.FileMetaData) (origin *arrow.Schema) {
	for _, pair := range footer.KeyValueMetadata() {
		if pair.Key != "ARROW:schema" {
			continue
		}
		pair.Key = ""
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(pair.GetValue(), "="))
		if err == nil && ipcguard.Message(ipcguard.Unframe(data)) == nil {
			origin, _ = flight.DeserializeSchema(data, memory.DefaultAllocator) // the Parquet types serve without it
		}
	}
	return origin
}

// restore gives the types that the library yields what only the origin knows: time zones,
// durations, fixed sizes and extensions. No change alters how the values are laid out.
func (f *footer) restore(plain []arrow.Field) []arrow.Field {
	leaf := 0
	for i := range plain {
		plain[i] = f.withoutZones(plain[i], &leaf)
		if unit, isSet := f.timeUnits[plain[i].Name]; isSet {
			plain[i].Type = &arrow.TimestampType{Unit: unit}
		}
	}
	if f.origin == nil {
		return plain
	}
	return restoreFields(plain, f.origin.Fields())
}

// withoutZones takes back the UTC that the library gives INT96, which states no zone. It counts the leaves that it passes.
func (f *footer) withoutZones(field arrow.Field, leaf *int) arrow.Field {
	storage, extension := schema.SplitExtension(field)
	nested, isNested := storage.(arrow.NestedType)
	if !isNested {
		if f.Schema.Column(*leaf).PhysicalType() == parquet.Types.Int96 {
			field.Type = &arrow.TimestampType{Unit: arrow.Nanosecond}
		}
		*leaf++
		return field
	}
	inner := nested.Fields()
	for i := range inner {
		inner[i] = f.withoutZones(inner[i], leaf)
	}
	switch storage.(type) {
	case *arrow.MapType:
		entry := inner[0].Type.(*arrow.StructType)
		field.Type = arrow.MapOfFields(entry.Field(0), entry.Field(1))
	case *arrow.ListType:
		field.Type = arrow.ListOfField(inner[0])
	case *arrow.StructType:
		if extension == nil {
			field.Type = arrow.StructOf(inner...)
		}
	}
	return field
}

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
