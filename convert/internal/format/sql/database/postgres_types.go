package database

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/schema"
)

// describeType selects a type's name, its base type if it is a domain, and its element type if it is an array.
const describeType = `SELECT t.typname::text, t.typbasetype, t.typtypmod, coalesce(e.oid, 0) FROM pg_catalog.pg_type t
		LEFT JOIN pg_catalog.pg_type e ON e.typarray = t.oid AND e.typdelim = ',' WHERE t.oid = $1`

// dtypes leaves out the types that are read as text. A numeric without a scale is inferred.
var dtypes = map[string]schema.DType{
	"bool": schema.Bool, "int2": "int16", "int4": schema.Int32, "int8": schema.Int64, "oid": "uint32", "float4": "float32", "float8": schema.Float64,
	"numeric": "", "bytea": reading.Base64, "date": "date32", "time": "time64[us]", "timestamp": "timestamp[us]", "timestamptz": "timestamp[us, tz=UTC]",
	"vector": "float32", "halfvec": "float16", // pgvector's
}

// postgresType is a type, with any domain replaced by its base type.
type postgresType struct {
	name     string
	modifier int32
	element  *postgresType // of an array
	format   int16         // text or binary
	codecs   *pgtype.Map
}

func typeOf(ctx context.Context, conn *pgx.Conn, oid uint32, modifier int32) (*postgresType, error) {
	t := &postgresType{modifier: modifier, codecs: conn.TypeMap()}
	var base, element uint32
	var baseModifier int32
	err := conn.QueryRow(ctx, describeType, oid).Scan(&t.name, &base, &baseModifier, &element)
	switch {
	case err != nil:
		return nil, err
	case base != 0:
		return typeOf(ctx, conn, base, baseModifier)
	case element != 0:
		if t.element, err = typeOf(ctx, conn, element, modifier); err != nil {
			return nil, err
		}
		t.format = t.element.format
	case t.name == "timestamptz":
		t.format = pgtype.BinaryFormatCode
	}
	return t, nil
}

// dtype returns the dtype of the innermost elements, or "" if it must be inferred.
func (t *postgresType) dtype() schema.DType {
	if t.element != nil {
		if dtype := t.element.dtype(); dtype != schema.String { // which would keep the whole array as text
			return dtype
		}
		return ""
	}
	if packed := t.modifier - 4; t.name == "numeric" && packed >= 0 {
		for _, bits := range []int{128, 256} {
			if dtype := schema.DType(fmt.Sprintf("decimal%d(%d, %d)", bits, packed>>16, packed&0xffff)); dtype.Arrow() != nil {
				return dtype
			}
		}
	}
	if dtype, known := dtypes[t.name]; known {
		return dtype
	}
	return schema.String
}

func (t *postgresType) appendValue(line, value []byte) ([]byte, error) {
	switch {
	case value == nil:
		return append(line, "null"...), nil
	case t.element != nil:
		var array pgtype.Array[pgtype.Text] // it leaves each element's bytes as they are, in either format
		if err := t.codecs.Scan(pgtype.TextArrayOID, t.format, value, &array); err != nil {
			return nil, err
		}
		return t.element.appendArray(line, array.Dims, array.Elements)
	case t.name == "timestamptz":
		return t.appendInstant(line, value)
	case t.name == "bytea":
		data, err := hex.DecodeString(strings.TrimPrefix(string(value), `\x`))
		return appendBytes(line, data), err
	case t.name == "numeric", dtypes[t.name].IsNumber():
		return append(line, value...), nil
	}
	return appendString(line, string(value)), nil
}

func (t *postgresType) appendInstant(line, value []byte) ([]byte, error) {
	var instant pgtype.Timestamptz
	err := t.codecs.Scan(pgtype.TimestamptzOID, t.format, value, &instant)
	if instant.InfinityModifier != pgtype.Finite {
		return appendString(line, instant.InfinityModifier.String()), err
	}
	return appendString(line, instant.Time.UTC().Format(time.RFC3339Nano)), err
}

// appendArray appends elements of type t.
func (t *postgresType) appendArray(line []byte, dims []pgtype.ArrayDimension, elements []pgtype.Text) (_ []byte, err error) {
	if len(elements) == 0 {
		return append(line, "[]"...), nil
	}
	separator := byte('[')
	for part := range slices.Chunk(elements, len(elements)/int(dims[0].Length)) {
		switch line, separator = append(line, separator), ','; {
		case len(dims) > 1:
			line, err = t.appendArray(line, dims[1:], part)
		case part[0].Valid:
			line, err = t.appendValue(line, []byte(part[0].String))
		default:
			line = append(line, "null"...)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(line, ']'), nil
}
