package pages

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/thrift/lib/go/thrift"
)

const maxHeaderBytes = 16 << 20

// The kinds of page, as parquet.thrift numbers them.
const dataPage, dictionaryPage, dataPageV2 = 0, 2, 3

type header struct {
	size                int // of the header itself
	kind                int
	rawBytes, bodyBytes int // uncompressed, and in the file
	checksum            *uint32
	levels, entries     int // of a data page, and of a dictionary
	encoding            parquet.Encoding

	defEncoding, repEncoding parquet.Encoding // in version 1
	defBytes, repBytes       int              // in version 2
	isRaw                    bool             // in version 2: the values are not compressed
}

func (h *header) isIndexed() bool {
	return h.kind != dictionaryPage && (h.encoding == parquet.Encodings.RLEDict || h.encoding == parquet.Encodings.PlainDict)
}

func parseHeader(data []byte) (header, error) {
	data = data[:min(len(data), maxHeaderBytes)]
	rest := &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(data)}
	in := thrift.NewTCompactProtocolConf(rest, &thrift.TConfiguration{MaxMessageSize: maxHeaderBytes})
	// The numbers of the structs and fields are those in parquet.thrift.
	var structs [9]thriftStruct
	err := eachInteger(in, 0, func(parent, field int16, n int32) {
		if uint16(parent) < 9 && uint16(field) < 8 {
			structs[parent].values[field], structs[parent].given[field] = int(n), true
		}
	})
	top, v1, dictionary, v2 := &structs[0], &structs[5], &structs[7], &structs[8]
	h := header{
		size: len(data) - rest.Len(), kind: top.values[1], rawBytes: top.values[2], bodyBytes: top.values[3],
		levels: cmp.Or(v1.values[1], v2.values[1]), entries: dictionary.values[1],
		encoding:    parquet.Encoding(cmp.Or(v1.values[2], dictionary.values[2], v2.values[4])),
		defEncoding: parquet.Encoding(v1.values[3]), repEncoding: parquet.Encoding(v1.values[4]),
		defBytes: v2.values[5], repBytes: v2.values[6], isRaw: v2.given[7] && v2.values[7] == 0,
	}
	if top.given[4] {
		h.checksum = new(uint32(top.values[4]))
	}
	if top.lacks(3) || (h.kind == dataPage && v1.lacks(4)) || (h.kind == dictionaryPage && dictionary.lacks(2)) || (h.kind == dataPageV2 && v2.lacks(6)) {
		err = cmp.Or(err, errors.New("a required field is missing"))
	}
	return h, err
}

// thriftStruct holds the integers of a Thrift struct, by field number.
type thriftStruct struct {
	values [8]int
	given  [8]bool
}

// lacks reports whether any of the first n fields is missing.
func (f *thriftStruct) lacks(n int) bool { return slices.Contains(f.given[1:n+1], false) }

// eachInteger calls visit with the 32-bit and boolean fields of a struct, and of its direct children.
func eachInteger(in thrift.TProtocol, parent int16, visit func(parent, field int16, n int32)) error {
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
			visit(parent, field, n)
		case kind == thrift.BOOL:
			var isSet bool
			if isSet, err = in.ReadBool(ctx); isSet {
				n = 1
			}
			visit(parent, field, n)
		case kind == thrift.STRUCT && parent == 0 && field != 0:
			err = eachInteger(in, field, visit)
		default:
			err = thrift.SkipDefaultDepth(ctx, in, kind)
		}
	}
	return err
}
