package transform

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/vocabulary"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// The schema lists the classes that a scan finds, up to these limits.
const (
	maxListedClasses = 1 << 16
	maxListedBytes   = 1 << 20
)

// scanError is a failure to read the classes. It must not be reported as an invalid transform.
type scanError struct{ error }

// encodeField replaces each value with its class number. A stored label is matched by its class's name.
func (ct *classTracker) encodeField(t target, e protocol.Encoding) (step, error) {
	before, names := *t.Field, t.Classes
	if earlier := ct.lookup(t); earlier != nil && earlier.Stored == "" {
		return nil, errors.New("it is encoded already; encode it once")
	} else if !t.DType.IsText() && !t.DType.IsInteger() && t.DType != schema.Null {
		return nil, fault.Errorf("that takes only text and integers; convert it with %s as one of those", fault.Option("types"))
	}
	integers := t.DType.IsInteger() && names == nil
	classes, err := ct.classesOf(t, &e, integers)
	if err != nil {
		return nil, err
	} else if classes.Integers != integers && t.DType != schema.Null && classes.Len() > 0 {
		return nil, fault.Errorf("its classes are not of that type; convert both datasets with the same %s", fault.Option("types"))
	}
	unseen, err := unseenNumber(&e, classes.Len())
	if err != nil {
		return nil, err
	}

	result := protocol.Numbering{Name: t.name, Encoding: e, Count: classes.Len(), Digest: classes.Digest(), Integers: classes.Integers}
	if fillers := t.fillValues(); fillers != nil && names == nil {
		if key, err := classes.KeyOf(fillers[0]); err == nil && classes.Number(key) >= 0 {
			result.Null = new(int64(classes.Number(key)))
		} else {
			result.Null = unseen
		}
	}
	ct.set(t, result)
	t.DType, t.Extension, t.Filler, t.Annotation, t.Classes = schema.Int64, nil, nil, nil, namesForSchema(classes, e)
	if before.DType == schema.Null {
		convert := converter(t.name, &before, new(*t.Field), 0, nil)
		return func(b *Batch, v *vector.Vector) (*vector.Vector, error) { return convert(b, v), nil }, nil
	}
	return encoder{t.name, before, classes, unseen}.encode, nil
}

// classesOf returns the classes that e lists. Otherwise it finds them, and records their source in e.
func (ct *classTracker) classesOf(t target, e *protocol.Encoding, integers bool) (*vocabulary.Vocabulary, error) {
	isOwn := e.Datasets == nil && e.Column == ""
	if e.Classes != nil && (!isOwn || e.With != nil || e.StoredOrder) {
		return nil, errors.New(`"classes" lists them all; leave out "datasets", "column", "with" and "stored_order"`)
	} else if e.Classes == nil && isOwn && t.Classes != nil {
		e.Classes = t.Classes
	}
	if e.Classes != nil {
		return vocabularyOf(e.Classes, integers)
	}
	if isOwn {
		e.With = slices.Concat(e.With, t.fillValues())
	}
	e.Column = cmp.Or(e.Column, append(schema.Path{t.column.stored}, t.path...).String())
	classes, err := ct.find(&e.ClassSource)
	if err != nil && !errors.Is(err, fault.Invalid) {
		return nil, scanError{err}
	}
	return classes, err
}

func vocabularyOf(classes []string, integers bool) (*vocabulary.Vocabulary, error) {
	v := vocabulary.New(integers)
	for _, class := range classes {
		if isNew, err := v.AddText(class); !isNew {
			return nil, cmp.Or(err, fmt.Errorf("the class %.60q is listed twice; list it once", class))
		}
	}
	return v, nil
}

// unseenNumber returns the number for unseen values, or nil if they are an error. It writes the number into e.
func unseenNumber(e *protocol.Encoding, count int) (*int64, error) {
	switch e.Unseen {
	case "":
		return nil, nil
	case protocol.NextNumber:
		e.Unseen = protocol.Value(strconv.Itoa(count))
	}
	number, err := strconv.ParseInt(string(e.Unseen), 10, 64)
	if err != nil {
		return nil, fmt.Errorf(`"unseen" is %.60q; give an integer, or "next" for the one after the last class`, e.Unseen)
	} else if isSorted := e.Classes == nil && !e.StoredOrder; isSorted && number >= 0 && number < int64(count) {
		return nil, fmt.Errorf(`"unseen" is %d, which is the number of one of its classes; give "next" or -1`, number)
	}
	return &number, nil
}

func namesForSchema(classes *vocabulary.Vocabulary, e protocol.Encoding) (names []string) {
	if classes.Integers || (e.Classes == nil && (classes.Len() > maxListedClasses || classes.KeyBytes() > maxListedBytes)) {
		return nil
	}
	for i := range classes.Len() {
		names = append(names, string(classes.Key(i)))
	}
	return names
}

// encoder turns the vectors of one field into numbers.
type encoder struct {
	name    string
	from    schema.Field
	classes *vocabulary.Vocabulary
	unseen  *int64
}

func (e encoder) encode(b *Batch, v *vector.Vector) (*vector.Vector, error) {
	const width = 8
	rank := len(e.from.Shape)
	values := v.Elements(rank)
	encoded := &vector.Vector{Width: width, Len: values.Len, Nulls: values.Nulls, Valid: values.Valid}
	encoded.LoadAt = func(dst []byte, from int) {
		numberAt := e.ofText(values)
		if e.from.DType.IsInteger() {
			numberAt = e.ofIntegers(values, from/width, len(dst)/width)
		}
		for i := from / width; len(dst) > 0; i, dst = i+1, dst[width:] {
			number, err := numberAt(i)
			if err != nil {
				b.fail(err)
				return
			}
			binary.LittleEndian.PutUint64(dst, uint64(number))
		}
	}
	return v.WithElements(rank, encoded), nil
}

func (e encoder) ofText(texts *vector.Vector) func(i int) (int64, error) {
	const shown = 60
	buffer := make([]byte, max(e.classes.Longest+1, shown)) // a text that fills it is longer than any class
	return func(i int) (int64, error) {
		text := buffer[:min(texts.Lengths.At(i), len(buffer))]
		if len(text) > 0 {
			texts.LoadAt(text, texts.Lengths.Start(i))
		}
		return e.number(text, func() string { return fmt.Sprintf("%.60q", text) })
	}
}

// ofIntegers loads count values, from first on.
func (e encoder) ofIntegers(integers *vector.Vector, first, count int) func(i int) (int64, error) {
	width, signed, names := integers.Width, e.from.DType.IsSigned(), e.from.Classes
	loaded, key := make([]byte, count*width), []byte(nil)
	if count > 0 {
		integers.LoadAt(loaded, first*width)
	}
	return func(i int) (int64, error) {
		switch n := cast.IntegerOf(loaded[(i-first)*width:][:width], signed); {
		case names == nil:
			key = vocabulary.AppendInteger(key[:0], n)
			return e.number(key, n.String)
		case n.Negative: // a row without a label
			return n.Int64(), nil
		case n.Magnitude >= uint64(len(names)):
			return 0, fault.Invalid.Errorf("column %q has %s, and only %d class names; %s", e.name, n, len(names), orFilter)
		default:
			key = append(key[:0], names[n.Magnitude]...)
			return e.number(key, func() string { return fmt.Sprintf("%.60q", key) })
		}
	}
}

func (e encoder) number(key []byte, show func() string) (int64, error) {
	if number := e.classes.Number(key); number >= 0 {
		return int64(number), nil
	} else if e.unseen != nil {
		return *e.unseen, nil
	}
	return 0, fault.Invalid.Errorf(`column %q has %s, which is not among its classes; give such values a number with {"encode": {%[1]q: {"unseen": "next"}}}, or %[3]s`, e.name, show(), orFilter)
}
