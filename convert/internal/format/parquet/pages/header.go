package pages

import (
	"bytes"
	"context"
	"errors"
	"math/bits"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/thrift/lib/go/thrift"
)

const maxHeaderBytes = 16 << 20

// The kinds of page, as parquet.thrift numbers them.
const dataPage, dictionaryPage, dataPageV2 = 0, 2, 3

// header is what precedes a page's body.
type header struct {
	size                  int // its own
	kind                  int32
	plainBytes, bodyBytes int
	checksum              *uint32
	levels, entries       int // of a data page, and of a dictionary
	encoding              parquet.Encoding

	defEncoding, repEncoding parquet.Encoding // in version 1
	defBytes, repBytes       int              // in version 2
	stored                   bool             // in version 2: the values are not compressed
}

func (h *header) isIndexed() bool {
	return h.kind != dictionaryPage && (h.encoding == parquet.Encodings.RLEDict || h.encoding == parquet.Encodings.PlainDict)
}

func parseHeader(data []byte) (h header, _ error) {
	const top, v1, dictionary, v2 = 0, 5, 7, 8 // the fields that hold structs
	data = data[:min(len(data), maxHeaderBytes)]
	rest := &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(data)}
	in := thrift.NewTCompactProtocolConf(rest, &thrift.TConfiguration{MaxMessageSize: maxHeaderBytes})
	var given [v2 + 1]uint // a bit for each field
	err := eachInteger(in, top, func(parent, field int16, n int32) {
		if 0 <= parent && parent <= v2 {
			given[parent] |= 1 << uint16(field)
		}
		switch [2]int16{parent, field} {
		case [2]int16{top, 1}:
			h.kind = n
		case [2]int16{top, 2}:
			h.plainBytes = int(n)
		case [2]int16{top, 3}:
			h.bodyBytes = int(n)
		case [2]int16{top, 4}:
			h.checksum = new(uint32(n))
		case [2]int16{v1, 1}, [2]int16{v2, 1}:
			h.levels = int(n)
		case [2]int16{dictionary, 1}:
			h.entries = int(n)
		case [2]int16{v1, 2}, [2]int16{dictionary, 2}, [2]int16{v2, 4}:
			h.encoding = parquet.Encoding(n)
		case [2]int16{v1, 3}:
			h.defEncoding = parquet.Encoding(n)
		case [2]int16{v1, 4}:
			h.repEncoding = parquet.Encoding(n)
		case [2]int16{v2, 5}:
			h.defBytes = int(n)
		case [2]int16{v2, 6}:
			h.repBytes = int(n)
		case [2]int16{v2, 7}:
			h.stored = n == 0
		}
	})
	// The required fields come first in each struct. A missing one must not pass for a zero.
	has := func(parent, fields int) bool { return bits.TrailingZeros(^given[parent]>>1) >= fields }
	if err == nil && (!has(top, 3) || (h.kind == dataPage && !has(v1, 4)) || (h.kind == dictionaryPage && !has(dictionary, 2)) || (h.kind == dataPageV2 && !has(v2, 6))) {
		err = errors.New("a required field is missing")
	}
	h.size = len(data) - rest.Len()
	return h, err
}

// eachInteger reads a struct, and passes on its 32-bit and boolean fields and those of the structs right inside it.
func eachInteger(in thrift.TProtocol, parent int16, take func(parent, field int16, n int32)) error {
	ctx := context.Background()
	_, err := in.ReadStructBegin(ctx)
	for err == nil {
		var kind thrift.TType
		var field int16
		var n int32
		switch _, kind, field, err = in.ReadFieldBegin(ctx); {
		case err != nil:
		case kind == thrift.STOP:
			return in.ReadStructEnd(ctx)
		case kind == thrift.I32:
			n, err = in.ReadI32(ctx)
			take(parent, field, n)
		case kind == thrift.BOOL:
			var isSet bool
			if isSet, err = in.ReadBool(ctx); isSet {
				n = 1
			}
			take(parent, field, n)
		case kind == thrift.STRUCT && parent == 0 && field != 0:
			err = eachInteger(in, field, take)
		default:
			err = thrift.SkipDefaultDepth(ctx, in, kind)
		}
	}
	return err
}
