// Package npyfile reads NumPy's file format. It never unpickles.
package npyfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"github.com/flightsrv/flightsrv/schema"
)

const (
	magic          = "\x93NUMPY"
	maxHeaderBytes = 4 << 20
)

var errHeader = errors.New("its .npy header is damaged")

// Header describes an array.
type Header struct {
	Fields   []Field // one without a name, unless the array is structured
	ItemSize int
	Shape    []int
	Fortran  bool
	Offset   int64 // of the values
	Bytes    int64 // of all the values
}

// Field is one field of a structured item.
type Field struct {
	Name   string
	Type   Type
	Shape  []int
	Offset int
}

// ReadHeader leaves r at the first value.
func ReadHeader(r io.Reader) (*Header, error) {
	prefix := make([]byte, 12)
	if _, err := io.ReadFull(r, prefix[:10]); err != nil || !strings.HasPrefix(string(prefix), magic) {
		return nil, errors.New("it is not a .npy array")
	}
	version, offset := prefix[6], 10
	if version < 1 || version > 3 {
		return nil, fmt.Errorf("it is a .npy array of version %d, and the newest known is 3", version)
	} else if version > 1 {
		_, _ = io.ReadFull(r, prefix[10:]) // on an error, the next read fails too
		offset = 12
	}
	size := binary.LittleEndian.Uint32(prefix[8:])
	if size > maxHeaderBytes {
		return nil, fmt.Errorf("its .npy header is over the limit of %d MiB", maxHeaderBytes>>20)
	}
	text := make([]byte, size)
	_, err := io.ReadFull(r, text)
	if err == nil && version < 3 {
		text, err = charmap.ISO8859_1.NewDecoder().Bytes(text)
	}
	var literal struct {
		Descr   any
		Fortran *bool `json:"fortran_order"`
		Shape   any
	}
	if err != nil || json.Unmarshal([]byte(asJSON(string(text))), &literal) != nil || literal.Fortran == nil {
		return nil, errHeader
	}
	h := &Header{Offset: int64(offset) + int64(size)}
	if h.Shape, h.Bytes, err = shapeOf(literal.Shape); err != nil {
		return nil, err
	}
	if err := h.setFields("", literal.Descr, nil); err != nil {
		return nil, err
	}
	if len(h.Fields) == 0 || h.ItemSize == 0 || h.Bytes > math.MaxInt64/2/int64(h.ItemSize) {
		return nil, errHeader
	}
	h.Fortran, h.Bytes = *literal.Fortran && len(h.Shape) > 1, h.Bytes*int64(h.ItemSize)
	return h, nil
}

var pythonToken = regexp.MustCompile(`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|,?\s*[)\]}]|\(|True|False|L`)

var pythonEscapes = strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `"`, `\"`, `\x`, `\u00`)

// asJSON converts a Python literal to JSON.
func asJSON(literal string) string {
	return pythonToken.ReplaceAllStringFunc(literal, func(token string) string {
		switch last := token[len(token)-1]; last {
		case '\'', '"':
			return `"` + pythonEscapes.Replace(token[1:len(token)-1]) + `"`
		case '(':
			return "["
		case ')':
			return "]"
		case ']', '}':
			return string(last)
		case 'L': // Python 2 marks long integers
			return ""
		}
		return strings.ToLower(token)
	})
}

func shapeOf(literal any) (shape []int, count int64, _ error) {
	sizes, ok := literal.([]any)
	if !ok || len(sizes) > schema.MaxDepth {
		return nil, 0, errHeader
	}
	product, bound := 1.0, 1.0
	for _, size := range sizes {
		n, ok := size.(float64)
		if product, bound = product*n, bound*max(n, 1); !ok || n < 0 || n != math.Trunc(n) || bound > 1<<52 {
			return nil, 0, errHeader
		}
		shape = append(shape, int(n))
	}
	return shape, int64(product), nil
}

// setFields adds the fields of a dtype's descr. Nested fields get dotted names.
func (h *Header) setFields(name string, descr any, shape []int) error {
	if code, ok := descr.(string); ok {
		if size, err := strconv.Atoi(strings.TrimPrefix(code, "|V")); err == nil && strings.HasSuffix(name, ".") && 0 <= size && size < 1<<20 {
			h.ItemSize += size // padding has no name
			return nil
		}
		t, err := typeOf(code)
		h.Fields = append(h.Fields, Field{strings.TrimPrefix(name, "."), t, shape, h.ItemSize})
		if h.ItemSize += t.Size * schema.Size(shape); err == nil && h.ItemSize > schema.MaxRowBytes {
			err = errHeader
		}
		return err
	}
	members, ok := descr.([]any)
	if !ok || len(members) == 0 || shape != nil {
		return errors.New("its dtype is not one of plain fields; save each field as an array of its own")
	}
	for _, member := range members {
		parts, _ := member.([]any)
		if len(parts) == 2 {
			parts = append(parts, []any{}) // the shape of a scalar
		}
		if len(parts) != 3 {
			return errHeader
		}
		own, isText := parts[0].(string)
		dims, _, err := shapeOf(parts[2])
		if !isText || err != nil || len(h.Fields) > schema.MaxColumns {
			return errHeader
		}
		if len(name)+len(own) > schema.MaxPathBytes {
			return fmt.Errorf("the name of a field is over the limit of %d bytes; shorten it", schema.MaxPathBytes)
		}
		if err := h.setFields(name+"."+own, parts[1], dims); err != nil {
			return err
		}
	}
	return nil
}
