package transform

import (
	"slices"
	"strconv"

	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// numberings follows, through the transforms, the fields whose numbers stand for classes.
type numberings struct {
	find ClassFinder
	all  []*numbering
}

type numbering struct {
	protocol.Numbering
	column *column
	inside schema.Path
}

// newNumberings starts with the labels whose classes are stored.
func newNumberings(all columns, find ClassFinder) *numberings {
	n := &numberings{find: find}
	for _, c := range all {
		for path, f := range schema.All([]schema.Field{c.Field}) {
			if f.Classes == nil {
				continue
			}
			if classes, err := vocabularyOf(f.Classes, false); err == nil { // a name that repeats stands for no one number
				stored := protocol.Numbering{Name: path.String(), Encoding: protocol.Encoding{Classes: f.Classes}, Count: classes.Len(), Digest: classes.Digest(), Stored: string(f.DType)}
				n.all = append(n.all, &numbering{stored, c, slices.Clone(path[1:])})
			}
		}
	}
	return n
}

func (n *numberings) of(t target) *numbering {
	for _, known := range n.all {
		if known.column == t.column && slices.Equal(known.inside, t.inside) {
			return known
		}
	}
	return nil
}

func (n *numberings) set(t target, next protocol.Numbering) {
	if known := n.of(t); known != nil {
		known.Numbering = next
	} else {
		n.all = append(n.all, &numbering{next, t.column, t.inside})
	}
}

// fillField is the function of that name, and notes the number that it gives to a label's nulls.
func (n *numberings) fillField(t target, value protocol.Value) (change, error) {
	apply, err := fillField(t, value)
	if err != nil {
		return nil, err
	}
	for path, f := range schema.All([]schema.Field{*t.Field}) { // a struct's filler goes into its fields too
		member := target{Field: f, column: t.column, inside: slices.Concat(t.inside, path[1:])}
		text := string(value)
		if text == "" && !f.DType.IsBytes() {
			text = "0"
		}
		if t.column.fillers == nil {
			t.column.fillers = make(map[string][]string)
		}
		t.column.fillers[member.inside.Key()] = append(member.fillers(), text)
		if known := n.of(member); known != nil && known.Null == nil {
			if number, err := strconv.ParseFloat(text, 64); err == nil && number == float64(int64(number)) {
				known.Null = new(int64(number))
			}
		}
	}
	return apply, nil
}

// fillers returns the values that have been put in place of the field's nulls. Only the first can have met any.
func (t target) fillers() []string { return t.column.fillers[t.inside.Key()] }

// served returns the numberings of some columns, with the names that their fields have by now.
func (n *numberings) served(columns []*column) (served []protocol.Numbering) {
	for _, known := range n.all {
		if slices.Contains(columns, known.column) {
			known.Field = append(schema.Path{known.column.Name}, known.inside...).String()
			served = append(served, known.Numbering)
		}
	}
	return served
}
