package units

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

const splitColumn = "split"

func (b *Builder) addsSplit(column string) bool {
	return column == splitColumn && b.Rules.Split == protocol.AllSplits
}

// keysOf returns the columns that a file's path gives its rows: those of its key=value folders, and its split.
func (b *Builder) keysOf(f source.File) []source.Key {
	keys, _ := source.Keys(f.Folder())
	if f.Split() == "" || !b.addsSplit(splitColumn) {
		return keys
	}
	keys = slices.DeleteFunc(keys, func(k source.Key) bool { return k.Name == splitColumn })
	return append(keys, source.Key{Name: splitColumn, Value: f.Split()})
}

// addKeys gives the units the columns that the paths of their owners stand for, unless they have them.
func (b *Builder) addKeys(units []format.Unit, owners []*source.File) error {
	var names []string
	holders, values := make(map[string][]*format.Unit), make(map[string][]string)
	for i := range units {
		for _, k := range b.keysOf(*owners[i]) {
			hasColumn := slices.Contains(schema.Names(units[i].Fields), k.Name)
			if hasColumn && b.addsSplit(k.Name) {
				return source.Errorf(units[i].Path, "it has a column named split already; to read all the splits with that column, pass %s", fault.Option("split", false))
			} else if hasColumn || !b.Rules.Keeps(k.Name) {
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
		if b.addsSplit(name) {
			stated.DType = schema.String
		}
		column, err := text.PartitionColumn(name, values[name], b.Rules.WithStated([]schema.Field{stated}))
		for i := 0; err == nil && i < column.Len(); i++ {
			err = addKey(holders[name][i], name, array.NewSlice(column, int64(i), int64(i+1)))
		}
		if err != nil {
			return source.Errorf(source.Parent(first.Path), "in the names of its folders, %w", err)
		}
	}
	return nil
}

// addKey adds a column that has the same value in every row.
func addKey(u *format.Unit, name string, value arrow.Array) error {
	field := arrow.Field{Name: name, Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: value.DataType()}, Nullable: true}
	described, err := schema.FromArrow(arrow.NewSchema([]arrow.Field{field}, nil))
	u.Fields, u.Keys, u.Recipe = slices.Concat(u.Fields, described), u.Keys+1, fmt.Sprintf("%s %q", u.Recipe, value)
	setColumn(u, field, func(other arrow.Array, _ int64) (arrow.Array, error) {
		zeros := array.NewData(arrow.PrimitiveTypes.Int8, other.Len(), []*memory.Buffer{nil, memory.NewBufferBytes(make([]byte, other.Len()))}, nil, 0, 0)
		return array.NewDictionaryArray(field.Type, array.MakeFromData(zeros), value), nil
	})
	return err
}

// Renumber makes a label column use the numbers of other classes. A row whose class is not among them is an
// error. A number that names no class, such as the -1 of an unlabelled row, stays as it is.
func Renumber(u *format.Unit, label *schema.Field, classes []string) {
	renumber(u, label, classes, func(class string) fault.Text {
		return fault.Textf("the dataset given to %s has no class %q; leave its rows out, or convert all the splits from one folder with %s", fault.Option("like"), class, fault.Option("split"))
	})
}

// NumberByCard is Renumber for the classes that a dataset's card states. The column may also hold their names.
func NumberByCard(u *format.Unit, label *schema.Field, classes []string) {
	name := label.Name
	renumber(u, label, classes, func(class string) fault.Text {
		return fault.Textf("the dataset's card has no class %.200q; to keep the labels as they are, pass %s", class, fault.Option("types", map[string]string{name: "string"}))
	})
}

func renumber(u *format.Unit, label *schema.Field, classes []string, unknown func(class string) fault.Text) {
	numbers := make(map[string]int64, len(classes))
	for number, class := range classes {
		numbers[class] = int64(number)
	}
	name, own, holdsNames := label.Name, label.Classes, !label.DType.IsInteger()
	label.DType = schema.Int64
	u.Recipe += fmt.Sprintf(" renumbered %q %q", name, own)
	setColumn(u, arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64, Nullable: true}, func(old arrow.Array, firstRow int64) (arrow.Array, error) {
		renumbered := array.NewInt64Builder(memory.DefaultAllocator)
		for n := range old.Len() {
			class := old.ValueStr(n)
			number, err := strconv.ParseInt(class, 10, 64) // this takes any integer type, and fails for a null
			isOwn := err == nil && number >= 0 && number < int64(len(own))
			if isOwn {
				class = own[number]
			}
			if isOwn || (holdsNames && class != array.NullValueStr) {
				var known bool
				if number, known = numbers[class]; !known {
					return nil, &vector.RowError{Column: schema.Path{name}, Row: firstRow + int64(n), Reason: unknown(class)}
				}
				err = nil
			}
			renumbered.AppendValues([]int64{number}, []bool{err == nil})
		}
		return renumbered.NewArray(), nil
	})
}

// setColumn applies WithColumn to each of a unit's segments.
func setColumn(u *format.Unit, field arrow.Field, compute format.Compute) {
	open := u.Open
	u.Open = func(locals []string) ([]format.Segment, error) {
		segments, err := open(locals)
		for i := 0; err == nil && i < len(segments); i++ {
			segments[i] = segments[i].WithColumn(field, compute)
		}
		return segments, err
	}
}
