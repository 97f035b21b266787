package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

const splitColumn = "split"

func (p *Planner) addsSplit(column string) bool {
	return column == splitColumn && p.Rules.Split == protocol.AllSplits
}

// keysOf returns the columns that a file's path gives its rows: those of its key=value folders, and its split.
func (p *Planner) keysOf(f File) []discover.Key {
	keys, _ := discover.Keys(f.Folder)
	if f.Split == "" || !p.addsSplit(splitColumn) {
		return keys
	}
	keys = slices.DeleteFunc(keys, func(k discover.Key) bool { return k.Name == splitColumn })
	return append(keys, discover.Key{Name: splitColumn, Value: f.Split})
}

// addKeys gives the units the columns that their paths stand for, unless they have them.
func (p *Planner) addKeys(units []Unit) error {
	var names []string
	holders, values := make(map[string][]*Unit), make(map[string][]string)
	for i := range units {
		for _, k := range p.keysOf(p.Files[units[i].Files[0]]) {
			hasColumn := slices.Contains(schema.Names(units[i].Fields), k.Name)
			if hasColumn && p.addsSplit(k.Name) {
				return discover.Blame(units[i].Path, errors.New("it has a column named split already; to read all the splits with that column, pass --split false"))
			} else if hasColumn || !p.Rules.Keeps(k.Name) {
				continue
			}
			if holders[k.Name] == nil {
				names = append(names, k.Name)
			}
			holders[k.Name], values[k.Name] = append(holders[k.Name], &units[i]), append(values[k.Name], k.Value)
		}
	}
	for _, name := range names {
		first := holders[name][0]
		stated := schema.Field{Name: name, DType: first.Cells[name].DType}
		if p.addsSplit(name) {
			stated.DType = schema.String
		}
		column, err := text.Keys(name, values[name], p.Rules.WithStated([]schema.Field{stated}))
		for i := 0; err == nil && i < column.Len(); i++ {
			err = holders[name][i].addKey(name, array.NewSlice(column, int64(i), int64(i+1)))
		}
		if err != nil {
			return discover.Blame(discover.Parent(first.Path), fmt.Errorf("in the names of its folders, %w", err))
		}
	}
	return nil
}

// addKey adds a column that has the one value in every row.
func (u *Unit) addKey(name string, value arrow.Array) error {
	field := arrow.Field{Name: name, Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: value.DataType()}, Nullable: true}
	described, err := schema.FromArrow(arrow.NewSchema([]arrow.Field{field}, nil))
	open := u.Open
	u.Fields, u.Keys, u.Recipe = slices.Concat(u.Fields, described), u.Keys+1, fmt.Sprintf("%s %q", u.Recipe, value)
	u.Open = func(locals []string) ([]Segment, error) {
		segments, err := open(locals)
		for i, s := range segments {
			segments[i].Schema = arrow.NewSchema(append(s.Schema.Fields(), field), nil)
			segments[i].Read = func(ctx context.Context, room Room, emit Emit) error {
				return s.Read(ctx, room, func(columns []arrow.Array, done float64) error {
					rows := columns[0].Len()
					zeros := array.NewData(arrow.PrimitiveTypes.Int8, rows, []*memory.Buffer{nil, memory.NewBufferBytes(make([]byte, rows))}, nil, 0, 0)
					return emit(append(slices.Clip(columns), array.NewDictionaryArray(field.Type, array.MakeFromData(zeros), value)), done)
				})
			}
		}
		return segments, err
	}
	return err
}
