package source

import (
	"bufio"
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/valyala/fastjson"

	"github.com/flightsrv/flightsrv/schema"
)

// maxKeys stops an object that is really a map from becoming a field for each key.
const maxKeys = 1 << 16

// jsonLines is the syntax of one JSON object on each line.
type jsonLines struct{}

func (jsonLines) split(data []byte, atEOF bool) (int, []byte, error) {
	return bufio.ScanLines(data, atEOF)
}

func (jsonLines) blank(record []byte) bool { return len(bytes.TrimSpace(record)) == 0 }

func (jsonLines) columns(row *guess) []arrow.Field { return row.fields(row.Names) }

// stringOrInfinity shortens Python's Infinity, outside strings, to the Inf that the parser reads.
var stringOrInfinity = regexp.MustCompile(`("(?:[^"\\]|\\.)*")|(Inf)inity`)

// eachObject returns a function that passes a record's object to fn.
func eachObject(fn func(*fastjson.Value) error) func([]byte) error {
	const remedy = "JSON Lines has one whole object on each line"
	var parser fastjson.Parser
	return func(record []byte) error {
		v, err := parser.ParseBytes(record)
		if err != nil {
			v, err = parser.ParseBytes(stringOrInfinity.ReplaceAll(record, []byte("$1$2")))
		}
		if err != nil {
			return badRecordf("%.40q is not valid JSON; %s", record, remedy)
		}
		if v.Type() != fastjson.TypeObject {
			return badRecordf("it holds a JSON %s; %s", v.Type(), remedy)
		}
		return fn(v)
	}
}

func (jsonLines) surveyor(row *guess) func([]byte) error {
	path := make(schema.Path, 0, schema.MaxDepth)
	return eachObject(func(v *fastjson.Value) error { return row.note(path, v) })
}

func (g *guess) note(path schema.Path, v *fastjson.Value) (err error) {
	before := g.Kinds
	switch v.Type() {
	case fastjson.TypeTrue, fastjson.TypeFalse:
		g.Kinds |= kindBool
	case fastjson.TypeString:
		g.Kinds |= kindText
	case fastjson.TypeNumber:
		k := numberKind(numberText(v))
		if k == 0 {
			return badRecordf("column %q: %.40s is not a number that fits 64 bits", path, v)
		}
		g.Kinds |= k
	case fastjson.TypeArray:
		g.Kinds |= kindList
		for _, element := range v.GetArray() {
			if err := g.elements().note(path, element); err != nil {
				return err
			}
		}
	case fastjson.TypeObject:
		g.Kinds |= kindObject
		v.GetObject().Visit(func(key []byte, value *fastjson.Value) {
			if name := string(key); err == nil {
				err = g.member(name).note(append(path, name), value)
			}
		})
	}
	if err == nil && (g.Kinds != before || len(g.Names) > maxKeys) {
		if err := g.conflict(path); err != nil {
			return badRecord{err}
		}
	}
	return err
}

func numberText(v *fastjson.Value) string {
	var buffer [32]byte
	return string(v.MarshalTo(buffer[:0]))
}

// conflict fails if no one type holds the JSON values that g has seen.
func (g *guess) conflict(path schema.Path) error {
	var seen []string
	for i, k := range []kinds{kindBool, numberKinds, kindText, kindList, kindObject} {
		if g.Kinds&k != 0 {
			seen = append(seen, []string{"booleans", "numbers", "strings", "arrays", "objects"}[i])
		}
	}
	if len(seen) > 1 {
		return fmt.Errorf("column %q holds both %s; give it one type", path, strings.Join(seen, " and "))
	}
	if g.Kinds&numberKinds != 0 && g.dataType() == arrow.BinaryTypes.String {
		return fmt.Errorf("column %q holds integers that no one 64-bit type keeps exact beside its other numbers; write them as strings, or with a decimal point", path)
	}
	if len(g.Names) > maxKeys {
		return fmt.Errorf("the objects at %q have over %d different keys; write them as a list of pairs", path, maxKeys)
	}
	return nil
}

// checkJSON finds the conflicts that only appear when guesses are merged.
func (g *guess) checkJSON(path schema.Path) error {
	err := g.conflict(path)
	if err == nil && g.Element != nil {
		err = g.Element.checkJSON(path)
	}
	for i := 0; err == nil && i < len(g.Names); i++ {
		err = g.Members[g.Names[i]].checkJSON(path.Child(g.Names[i]))
	}
	return err
}

func (jsonLines) appender(b *array.RecordBuilder) func([]byte) error {
	return eachObject(objectAppender(b.Schema().Fields(), b.Field))
}

// objectAppender returns a function that adds an object's members to the builders of fields.
func objectAppender(fields []arrow.Field, builder func(int) array.Builder) func(*fastjson.Value) error {
	index := make(map[string]int, len(fields))
	appenders := make([]func(*fastjson.Value) error, len(fields))
	for i, f := range fields {
		index[f.Name], appenders[i] = i, valueAppender(builder(i))
	}
	values := make([]*fastjson.Value, len(fields))
	return func(object *fastjson.Value) (err error) {
		clear(values)
		object.GetObject().Visit(func(key []byte, value *fastjson.Value) {
			i := index[string(key)]
			if values[i] != nil {
				err = badRecordf("an object has the key %q twice; keep one", key)
			}
			values[i] = value
		})
		for i := 0; err == nil && i < len(values); i++ {
			err = appenders[i](values[i])
		}
		return err
	}
}

// valueAppender returns a function that adds a value, or nil for a missing one, to b.
func valueAppender(b array.Builder) func(*fastjson.Value) error {
	var inner func(*fastjson.Value) error
	switch b := b.(type) {
	case *array.ListBuilder:
		inner = valueAppender(b.ValueBuilder())
	case *array.StructBuilder:
		inner = objectAppender(b.Type().(*arrow.StructType).Fields(), b.FieldBuilder)
	}
	return func(v *fastjson.Value) (err error) {
		if v == nil || v.Type() == fastjson.TypeNull {
			b.AppendNull()
			return nil
		}
		switch b := b.(type) {
		case *array.ListBuilder:
			b.Append(true)
			for i, elements := 0, v.GetArray(); err == nil && i < len(elements); i++ {
				err = inner(elements[i])
			}
		case *array.StructBuilder:
			b.Append(true)
			err = inner(v)
		case *array.BooleanBuilder:
			b.Append(v.GetBool())
		case *array.StringBuilder:
			b.BinaryBuilder.Append(v.GetStringBytes())
		default:
			if !appendNumber(b, numberText(v)) {
				err = badRecordf("%.40s does not fit the type %s", v, b.Type())
			}
		}
		return err
	}
}
