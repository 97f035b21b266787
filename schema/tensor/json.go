package tensor

import (
	"encoding/json"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// MarshalJSON gives every value, as nested lists. A struct is an object, a map a list of
// [key, value] pairs, and bytes are base64. Times, decimals, "NaN", "Infinity" and "-Infinity" are text.
// A json value is written unchanged, or as text if it holds NaN or Infinity.
func (t Tensor) MarshalJSON() ([]byte, error) {
	switch {
	case !t.valid:
		return []byte("null"), nil
	case t.isArray:
		rows := make([]Tensor, t.Len())
		for i := range rows {
			rows[i] = t.row(i)
		}
		return json.Marshal(rows)
	}
	elements := t.elements()
	switch a := elements.(type) {
	case *array.Struct:
		return t.marshalStruct()
	case *array.Map:
		return t.marshalMap()
	case interface{ Value(int) string }:
		if value := []byte(a.Value(t.lo)); t.isJSON() && json.Valid(value) {
			return value, nil
		}
		return json.Marshal(a.Value(t.lo))
	case interface{ Value(int) []byte }:
		return json.Marshal(append([]byte{}, a.Value(t.lo)...))
	}
	switch kind := elements.DataType().ID(); {
	case arrow.IsInteger(kind), kind == arrow.BOOL:
		return []byte(elements.ValueStr(t.lo)), nil
	case arrow.IsFloating(kind):
		exact, short := floatAt(elements, t.lo)
		if kind == arrow.FLOAT16 { // whose shortest form may be far off: 65500 for 65504
			return marshalFloat(exact)
		}
		return marshalFloat(short)
	}
	return json.Marshal(plainText(elements, t.lo))
}

func marshalFloat(x float64) ([]byte, error) {
	switch {
	case math.IsNaN(x):
		return []byte(`"NaN"`), nil
	case math.IsInf(x, 1):
		return []byte(`"Infinity"`), nil
	case math.IsInf(x, -1):
		return []byte(`"-Infinity"`), nil
	}
	return json.Marshal(x)
}

// marshalStruct keeps the fields in order, which a Go map would not.
func (t Tensor) marshalStruct() ([]byte, error) {
	var pairs []string
	_, fields := t.members()
	for _, f := range fields {
		member, err := t.Field(f.Name)
		if err != nil {
			return nil, err
		}
		value, err := member.MarshalJSON()
		if err != nil {
			return nil, err
		}
		name, _ := json.Marshal(f.Name) // a string cannot fail to encode
		pairs = append(pairs, string(name)+":"+string(value))
	}
	return []byte("{" + strings.Join(pairs, ",") + "}"), nil
}

func (t Tensor) marshalMap() ([]byte, error) {
	keys, err := t.Field("key")
	if err != nil {
		return nil, err
	}
	values, err := t.Field("value")
	if err != nil {
		return nil, err
	}
	pairs := make([][2]Tensor, keys.Len())
	for i := range pairs {
		pairs[i] = [2]Tensor{keys.row(i), values.row(i)}
	}
	return json.Marshal(pairs)
}
