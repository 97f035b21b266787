// Package petastorm reads the schema of a Petastorm dataset, which is a pickle, as plain data.
package petastorm

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format/npy/npyfile"
	"github.com/flightsrv/flightsrv/schema"
)

// Key is where the footer of _common_metadata holds the schema.
const Key = "dataset-toolkit.unischema.v1"

const maxSchemaBytes = 16 << 20

var codecs = map[name]cells.Kind{"NdarrayCodec": cells.NumPy, "CompressedNdarrayCodec": cells.NumPy, "CompressedImageCodec": cells.Image}

// Encodings returns what the cells of each column hold. It leaves out columns with custom codecs.
func Encodings(pickle string) (map[string]cells.Encoding, error) {
	if len(pickle) > maxSchemaBytes {
		return nil, fmt.Errorf("its Petastorm schema is over the limit of %d MiB", maxSchemaBytes>>20)
	}
	sequences, err := sequencesOf(pickle)
	if err != nil {
		return nil, fmt.Errorf("its Petastorm schema cannot be read: %w", err)
	}
	encodings := make(map[string]cells.Encoding)
	for _, s := range sequences {
		// A UnischemaField is a tuple of a name, a dtype, a shape, a codec and whether it may be null.
		if len(s.items) != 5 {
			continue
		}
		column, isNamed := s.items[0].(string)
		dims, isShaped := s.items[2].(*sequence)
		if !isNamed || !isShaped {
			continue
		}
		codec, _ := classOf(s.items[3])
		e := cells.Encoding{Kind: codecs[codec], DType: dtypeOf(s.items[1])}
		for _, size := range dims.items[:min(len(dims.items), schema.MaxDepth+1)] {
			n, isStatic := size.(int)
			if !isStatic || n <= 0 {
				n = schema.Dynamic
			}
			e.Shape = append(e.Shape, n)
		}
		isPicture := (e.DType == "uint8" || e.DType == "uint16") && (len(e.Shape) == 2 || len(e.Shape) == 3)
		switch {
		case e.Kind != cells.Plain && (e.DType == "" || len(e.Shape) > schema.MaxDepth), e.Kind == cells.Image && !isPicture:
			return nil, fmt.Errorf("its Petastorm schema gives column %q a dtype or a shape that cannot be decoded", column)
		case e.Kind != cells.Plain, codec == "ScalarCodec" && e.DType != "" && e.Shape == nil:
			encodings[column] = e
		}
	}
	return encodings, nil
}

// classOf takes a class or an instance. It returns the class, and the first argument of an instance's constructor.
func classOf(value any) (class name, argument any) {
	instance, isCall := value.(*call)
	if !isCall {
		class, _ = value.(name)
		return class, nil
	}
	if arguments, ok := instance.arguments.(*sequence); ok && len(arguments.items) > 0 {
		argument = arguments.items[0]
	}
	if class, _ = instance.callee.(name); class == "_reconstructor" {
		class, _ = argument.(name)
	}
	return class, argument
}

func dtypeOf(value any) schema.DType {
	class, argument := classOf(value)
	if code, ok := argument.(string); ok && class == "dtype" {
		return cmp.Or(npyfile.DTypeOf(code), npyfile.DTypeOf(code+"1")) // text may have the size 0
	}
	switch dtype := schema.DType(strings.TrimSuffix(string(class), "_")); {
	case dtype == "unicode", dtype == "str":
		return schema.String
	case dtype == "string", dtype == "bytes":
		return schema.Binary
	case dtype == "int", dtype == "longlong":
		return schema.Int64
	case dtype == "float":
		return schema.Float64
	case dtype.IsNumber(), dtype == schema.Bool:
		return dtype
	}
	return ""
}
