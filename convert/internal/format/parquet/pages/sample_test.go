package pages

import (
	"bytes"
	"fmt"
	"math/rand/v2"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// sampler makes random columns.
type sampler struct {
	*rand.Rand
	nulls    float64 // the chance of one
	longest  int     // of the innermost lists
	distinct int
	leaf     arrow.DataType
}

// sample returns a file of one random column, written in a random way.
func sample(seed uint64) []byte {
	r := rand.New(rand.NewPCG(seed, 0))
	p, f := arrow.PrimitiveTypes, arrow.FixedWidthTypes
	leaf := pick[arrow.DataType](r, p.Int8, p.Uint8, p.Int16, p.Uint16, p.Int32, p.Uint32, p.Int64, p.Uint64, p.Float32, p.Float64,
		f.Boolean, f.Float16, f.Date32, f.Time32ms, f.Time64us, f.Timestamp_us, &arrow.FixedSizeBinaryType{ByteWidth: 1 + r.IntN(9)},
		&arrow.Decimal128Type{Precision: pick[int32](r, 9, 18, 38)}, &arrow.Decimal256Type{Precision: 70}, arrow.BinaryTypes.String, arrow.BinaryTypes.Binary)
	s := sampler{r, pick(r, 0, 0.02, 0.5, 1), pick(r, 1, 4, 40), pick(r, 1, 3, 100, 1<<20), leaf}
	field, codecs := s.field(r.IntN(4)), compress.Codecs
	return write(s.column(field, 1+r.IntN(300)), field,
		parquet.WithEncoding(s.encoding()),
		parquet.WithALPEncoding(true),
		parquet.WithStoreDecimalAsInteger(r.IntN(2) > 0),
		parquet.WithCompression(pick(r, codecs.Uncompressed, codecs.Uncompressed, codecs.Snappy, codecs.Snappy, codecs.Zstd, codecs.Gzip, codecs.Brotli, codecs.Lz4Raw)),
		parquet.WithDataPageVersion(pick(r, parquet.DataPageV1, parquet.DataPageV2)),
		parquet.WithVersion(pick(r, parquet.V1_0, parquet.V2_LATEST)),
		parquet.WithDictionaryDefault(r.IntN(2) > 0),
		parquet.WithDictionaryPageSizeLimit(pick[int64](r, 64, 1<<20)),
		parquet.WithDataPageSize(pick[int64](r, 64, 1000, 1<<20)),
		parquet.WithBatchSize(pick[int64](r, 13, 1024)),
		parquet.WithMaxRowGroupLength(pick[int64](r, 50, 1000)))
}

func write(column arrow.Array, field arrow.Field, options ...parquet.WriterProperty) []byte {
	var file bytes.Buffer
	table := array.NewTableFromSlice(arrow.NewSchema([]arrow.Field{field}, nil), [][]arrow.Array{{column}})
	properties := parquet.NewWriterProperties(options...)
	if err := pqarrow.WriteTable(table, &file, properties.MaxRowGroupLength(), properties, pqarrow.DefaultWriterProps()); err != nil {
		panic(err)
	}
	return file.Bytes()
}

// encoding returns one that suits the leaves.
func (s sampler) encoding() parquet.Encoding {
	switch e, id := parquet.Encodings, s.leaf.ID(); {
	case s.IntN(2) == 0, arrow.IsDecimal(id):
		return e.Plain
	case id == arrow.BOOL:
		return e.RLE
	case arrow.IsBinaryLike(id):
		return pick(s.Rand, e.DeltaByteArray, e.DeltaLengthByteArray)
	case arrow.IsInteger(id):
		return pick(s.Rand, e.DeltaBinaryPacked, e.ByteStreamSplit)
	case id == arrow.FLOAT32, id == arrow.FLOAT64:
		return pick(s.Rand, e.ALP, e.ByteStreamSplit)
	default:
		return e.ByteStreamSplit
	}
}

func (s sampler) field(depth int) arrow.Field {
	t := s.leaf
	if depth > 0 {
		inner, other := s.field(depth-1), s.field(s.IntN(depth))
		other.Name = "y"
		t = pick[arrow.DataType](s.Rand, arrow.ListOfField(inner), arrow.ListOfField(inner), arrow.StructOf(inner, other))
	}
	return arrow.Field{Name: "x", Type: t, Nullable: s.IntN(3) > 0}
}

func (s sampler) column(f arrow.Field, n int) arrow.Array {
	var valid, values []byte
	var children []arrow.ArrayData
	offsets, nulls := []int32{0}, 0
	list, isList := f.Type.(*arrow.ListType)
	fixed, isFixed := f.Type.(arrow.FixedWidthDataType)
	for i := range n {
		if i%8 == 0 {
			valid = append(valid, 0)
		}
		length, value := 0, uint64(s.IntN(s.distinct))*0x9e3779b97f4a7c15
		if f.Nullable && s.Float64() < s.nulls {
			nulls++
		} else if valid[i/8] |= 1 << (i % 8); !isList {
			length = int(value % 11)
		} else if arrow.IsNested(list.Elem().ID()) {
			length = s.IntN(4)
		} else {
			length = s.IntN(1 + s.longest)
		}
		switch {
		case arrow.IsDecimal(f.Type.ID()):
			number := le.AppendUint32(make([]byte, 0, 32), uint32(int32(value)>>4))[:fixed.Bytes()]
			extendSign(number, 4)
			values = append(values, number...)
		case isFixed:
			values = append(values, le.AppendUint64(le.AppendUint64(nil, value), value)[:max(fixed.Bytes(), 1)]...)
		case !isList:
			values = append(values, fmt.Sprintf("%016x", value)[:length]...)
		}
		offsets = append(offsets, offsets[i]+int32(length))
	}
	buffers := []*memory.Buffer{memory.NewBufferBytes(valid)}
	if members, isStruct := f.Type.(*arrow.StructType); isStruct {
		for _, member := range members.Fields() {
			children = append(children, s.column(member, n).Data())
		}
		return array.MakeFromData(array.NewData(f.Type, n, buffers, children, nulls, 0))
	}
	if !isFixed {
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(offsets)))
	}
	if isList {
		children = append(children, s.column(list.ElemField(), int(offsets[n])).Data())
	} else {
		buffers = append(buffers, memory.NewBufferBytes(values))
	}
	return array.MakeFromData(array.NewData(f.Type, n, buffers, children, nulls, 0))
}
