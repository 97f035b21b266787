package part

import (
	"encoding/binary"
	"fmt"
)

// object is a Thrift struct, indexed by field id, as parquet.thrift numbers them. A nil is a
// field left out. Values are bool, int8, int32, int64, string, object, encoded and list.
type object []any

// list is a Thrift list of values of one type.
type list []any

// encoded is an object that is already serialized, which takes far less memory.
type encoded []byte

// appendThrift appends value in the compact protocol.
func appendThrift(dst []byte, value any) []byte {
	switch v := value.(type) {
	case bool: // held in the field's header
	case int8:
		dst = append(dst, byte(v))
	case int32:
		dst = binary.AppendVarint(dst, int64(v))
	case int64:
		dst = binary.AppendVarint(dst, v)
	case string:
		dst = append(binary.AppendUvarint(dst, uint64(len(v))), v...)
	case encoded:
		dst = append(dst, v...)
	case list:
		elementType := thriftType(object{})
		if len(v) > 0 {
			elementType = thriftType(v[0])
		}
		if dst = append(dst, byte(min(len(v), 15))<<4|elementType); len(v) >= 15 {
			dst = binary.AppendUvarint(dst, uint64(len(v)))
		}
		for _, element := range v {
			dst = appendThrift(dst, element)
		}
	case object:
		last := 0 // ids here are at most 15 apart, so the short field header is enough
		for id, field := range v {
			if field != nil {
				dst = appendThrift(append(dst, byte(id-last)<<4|thriftType(field)), field)
				last = id
			}
		}
		dst = append(dst, 0)
	}
	return dst
}

func thriftType(value any) byte {
	switch v := value.(type) {
	case bool:
		if v {
			return 1
		}
		return 2
	case int8:
		return 3
	case int32:
		return 5
	case int64:
		return 6
	case string:
		return 8
	case list:
		return 9
	case object, encoded:
		return 12
	}
	panic(fmt.Sprintf("no Thrift type for %T", value))
}
