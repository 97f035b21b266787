package part

import "github.com/apache/arrow-go/v18/arrow"

// This file builds the structures of parquet.thrift. Comments give its names for the field ids.

// Values of its enums.
const (
	required, optional, repeated int32 = 0, 1, 2

	encodingPlain, encodingRLE, encodingDeltaLengths int32 = 0, 3, 6

	dataPageV2 int32 = 3
)

// annotation is a LogicalType, and the equivalent ConvertedType for older readers. Either may be nil.
type annotation struct{ logical, converted any }

var (
	asString  = annotation{object{1: object{}}, int32(0)}
	asMap     = annotation{object{2: object{}}, int32(1)}
	asList    = annotation{object{3: object{}}, int32(3)}
	asDate    = annotation{object{6: object{}}, int32(6)}
	asNull    = annotation{object{11: object{}}, nil}
	asFloat16 = annotation{object{15: object{}}, nil}
)

func asDecimal(precision, scale int32) annotation {
	return annotation{object{5: object{1: scale, 2: precision}}, int32(5)}
}

func asInteger(width int, signed bool) annotation {
	converted := map[int]int32{1: 11, 2: 12, 4: 13, 8: 14}[width] // UINT_8 to UINT_64
	if signed {
		converted += 4
	}
	return annotation{object{10: object{1: int8(8 * width), 2: signed}}, converted}
}

// clock is a TimeType or a TimestampType. TimeUnit's field ids equal Arrow's numbers for the same units.
func clock(u arrow.TimeUnit, utc bool) object {
	unit := make(object, u+1)
	unit[u] = object{}
	return object{1: utc, 2: unit}
}

func asTime(u arrow.TimeUnit) annotation { return annotation{object{7: clock(u, false)}, nil} }

func asTimestamp(u arrow.TimeUnit, utc bool) annotation {
	a := annotation{object{8: clock(u, utc)}, nil}
	if utc {
		a.converted = map[arrow.TimeUnit]any{arrow.Millisecond: int32(9), arrow.Microsecond: int32(10)}[u]
	}
	return a
}

// groupElement is the SchemaElement of a group. The root's repetition is nil.
func groupElement(name string, repetition any, children int, a annotation) object {
	return object{3: repetition, 4: name, 5: int32(children), 6: a.converted, 10: a.logical}
}

func leafElement(name string, repetition int32, t leafType) object {
	element := object{1: t.physical, 3: repetition, 4: name, 6: t.converted, 10: t.logical}
	if t.physical == typeFixedBytes {
		element[2] = int32(t.codec.width) // type_length
	}
	if t.precision > 0 {
		element[7], element[8] = t.scale, t.precision
	}
	return element
}

type pageHeader struct {
	size, rawSize, rows, levels, values, repSize, defSize int
	compressed                                            bool
	encoding                                              int32
}

func (h pageHeader) thrift() object {
	return object{
		1: dataPageV2,       // type
		2: int32(h.rawSize), // uncompressed_page_size
		3: int32(h.size),    // compressed_page_size
		8: object{ // data_page_header_v2
			1: int32(h.levels),            // num_values
			2: int32(h.levels - h.values), // num_nulls
			3: int32(h.rows),              // num_rows
			4: h.encoding,                 // encoding
			5: int32(h.defSize),           // definition_levels_byte_length
			6: int32(h.repSize),           // repetition_levels_byte_length
			7: h.compressed,               // is_compressed
		},
	}
}

func pageLocation(offset int64, size uint32, firstRow int) object {
	return object{1: offset, 2: int32(size), 3: int64(firstRow)}
}

func columnMetadata(l *leaf, c Compression, offset, size, rawSize int64, levels int) object {
	return object{
		1: l.physical,                      // type
		2: list{l.encoding(), encodingRLE}, // encodings
		3: l.path,                          // path_in_schema
		4: c.codec(),                       // codec
		5: int64(levels),                   // num_values
		6: rawSize,                         // total_uncompressed_size
		7: size,                            // total_compressed_size
		9: offset,                          // data_page_offset
	}
}

func columnChunk(metadata encoded, indexOffset int64, indexSize int) object {
	return object{
		2: int64(0),         // file_offset, which is no longer used
		3: metadata,         // meta_data
		4: indexOffset,      // offset_index_offset
		5: int32(indexSize), // offset_index_length
	}
}

func rowGroup(chunks list, rows, offset, size, rawSize int64) object {
	return object{
		1: chunks,  // columns
		2: rawSize, // total_byte_size
		3: rows,    // num_rows
		5: offset,  // file_offset
		6: size,    // total_compressed_size
	}
}

func fileMetadata(l *Layout, rows int64, rowGroups list) object {
	return object{
		1: int32(2),                                            // version
		2: l.elements,                                          // schema
		3: rows,                                                // num_rows
		4: rowGroups,                                           // row_groups
		5: list{object{1: "ARROW:schema", 2: l.arrowSchema()}}, // key_value_metadata
		6: "flightsrv version 1.0.0",                           // created_by: the format's version, as readers expect one
	}
}
