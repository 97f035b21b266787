package source

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// Renumber makes one of the unit's label columns count by other classes. A row whose class is not among
// them is an error. A number that names no class, such as the -1 of an unlabelled row, stays as it is.
func (u *Unit) Renumber(label *schema.Field, classes []string) {
	numbers := make(map[string]int64, len(classes))
	for number, class := range classes {
		numbers[class] = int64(number)
	}
	name, own, open := label.Name, label.Classes, u.Open
	label.DType = schema.Int64
	u.Recipe += fmt.Sprintf(" renumbered %q %q", name, own)
	u.Open = func(locals []string) ([]Segment, error) {
		segments, err := open(locals)
		for i, s := range segments {
			fields, at := s.Schema.Fields(), s.Schema.FieldIndices(name)[0]
			fields[at].Type = arrow.PrimitiveTypes.Int64
			segments[i].Schema = arrow.NewSchema(fields, nil)
			segments[i].Read = func(ctx context.Context, room Room, emit Emit) error {
				row := s.FirstRow
				return s.Read(ctx, room, func(columns []arrow.Array, done float64) error {
					labels := array.NewInt64Builder(memory.DefaultAllocator)
					for n := range columns[at].Len() {
						number, err := strconv.ParseInt(columns[at].ValueStr(n), 10, 64) // of any integer type; it fails for a null
						if err == nil && number >= 0 && number < int64(len(own)) {
							class, known := own[number], false
							if number, known = numbers[class]; !known {
								return &vector.RowError{Column: schema.Path{name}, Row: row + int64(n),
									Reason: fmt.Sprintf("the dataset given to --like has no class %q; leave its rows out, or convert all the splits from one folder with --split", class)}
							}
						}
						labels.AppendValues([]int64{number}, []bool{err == nil})
					}
					columns, row = slices.Clone(columns), row+int64(columns[at].Len())
					columns[at] = labels.NewArray()
					return emit(columns, done)
				})
			}
		}
		return segments, err
	}
}
