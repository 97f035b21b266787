package transform

import (
	"slices"
	"strconv"

	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// classTracker follows the fields that hold class numbers through the transforms.
type classTracker struct {
	find plan.ClassFinder
	all  []*classField
}

type classField struct {
	protocol.Numbering
	column *outputColumn
	path   schema.Path
}

// newClassTracker starts with the labels whose classes are stored.
func newClassTracker(all outputColumns, find plan.ClassFinder) *classTracker {
	ct := &classTracker{find: find}
	for _, c := range all {
		for path, f := range schema.All([]schema.Field{c.Field}) {
			if f.Classes == nil {
				continue
			}
			if classes, err := vocabularyOf(f.Classes, false); err == nil { // it fails if a name repeats
				stored := protocol.Numbering{Name: path.String(), Encoding: protocol.Encoding{Classes: f.Classes}, Count: classes.Len(), Digest: classes.Digest(), Stored: string(f.DType)}
				ct.all = append(ct.all, &classField{stored, c, slices.Clone(path[1:])})
			}
		}
	}
	return ct
}

func (ct *classTracker) lookup(t target) *classField {
	for _, known := range ct.all {
		if known.column == t.column && slices.Equal(known.path, t.path) {
			return known
		}
	}
	return nil
}

func (ct *classTracker) set(t target, next protocol.Numbering) {
	if known := ct.lookup(t); known != nil {
		known.Numbering = next
	} else {
		ct.all = append(ct.all, &classField{next, t.column, t.path})
	}
}

// fillField fills nulls, and records the class number that they get.
func (ct *classTracker) fillField(t target, value protocol.Value) (step, error) {
	apply, err := fillField(t, value)
	if err != nil {
		return nil, err
	}
	for path, f := range schema.All([]schema.Field{*t.Field}) { // a struct's filler goes into its fields too
		member := target{Field: f, column: t.column, path: slices.Concat(t.path, path[1:])}
		text := string(value)
		if text == "" && !f.DType.IsBytes() {
			text = "0"
		}
		if t.column.fillValues == nil {
			t.column.fillValues = make(map[string][]string)
		}
		t.column.fillValues[member.path.Key()] = append(member.fillValues(), text)
		if known := ct.lookup(member); known != nil && known.Null == nil {
			if number, err := strconv.ParseFloat(text, 64); err == nil && number == float64(int64(number)) {
				known.Null = new(int64(number))
			}
		}
	}
	return apply, nil
}

// fillValues returns the field's values of fill_nulls. Only the first can have replaced a null.
func (t target) fillValues() []string { return t.column.fillValues[t.path.Key()] }

// forColumns returns the numberings of the served columns, under their final names.
func (ct *classTracker) forColumns(columns []*outputColumn) (served []protocol.Numbering) {
	for _, known := range ct.all {
		if slices.Contains(columns, known.column) {
			known.Field = append(schema.Path{known.column.Name}, known.path...).String()
			served = append(served, known.Numbering)
		}
	}
	return served
}
