package source

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/schema"
)

// The keys under which libraries note what a file's columns do not show. Notes that cannot be read count as none.
const (
	huggingFaceKey = "huggingface"
	pandasKey      = "pandas"
)

// nameClasses gives Hugging Face's ClassLabel fields their names, at any depth.
func nameClasses(fields []schema.Field, notes string) {
	var saved struct {
		Info struct{ Features map[string]any }
	}
	_ = json.Unmarshal([]byte(notes), &saved)
	nameMembers(fields, saved.Info.Features)
}

func nameMembers(fields []schema.Field, features map[string]any) {
	for i, f := range fields {
		feature := elementFeature(features[f.Name])
		if f.DType == schema.Struct {
			nameMembers(f.Fields, feature)
		} else if names, _ := feature["names"].([]any); feature["_type"] == "ClassLabel" && f.DType.IsInteger() {
			for _, name := range names {
				fields[i].Classes = append(fields[i].Classes, fmt.Sprint(name))
			}
		}
	}
}

// elementFeature looks inside lists, since a field has those as its shape. Old releases wrote a list as [feature].
func elementFeature(feature any) map[string]any {
	if list, ok := feature.([]any); ok && len(list) == 1 {
		return elementFeature(list[0])
	}
	object, _ := feature.(map[string]any)
	if _, isTyped := object["_type"].(string); isTyped && object["feature"] != nil {
		return elementFeature(object["feature"])
	}
	return object
}

// rangeIndex is a named index of evenly spaced integers, for which pandas writes no column.
type rangeIndex struct {
	Name              string
	Start, Stop, Step int64
}

// findRangeIndex returns nil unless the index has a value for each row: a frame's notes are copied into each of its partitions.
func findRangeIndex(notes string, rows int64) *rangeIndex {
	var saved struct {
		Indexes []rangeIndex `json:"index_columns"`
	}
	if json.Unmarshal([]byte(notes), &saved) != nil || len(saved.Indexes) != 1 {
		return nil
	}
	x := &saved.Indexes[0]
	if short := x.Stop - (x.Start + (rows-1)*x.Step); x.Name == "" || x.Step == 0 || short == 0 || (short < 0) != (x.Step < 0) || max(short, -short) > max(x.Step, -x.Step) {
		return nil
	}
	return x
}

// extend adds the index as the last column, where pandas puts any other.
func (x *rangeIndex) extend(s *arrow.Schema) *arrow.Schema {
	if x == nil {
		return s
	}
	return arrow.NewSchema(append(s.Fields(), arrow.Field{Name: x.Name, Type: arrow.PrimitiveTypes.Int64, Nullable: true}), nil)
}

// adding returns an Emit for the rows from a given one on.
func (x *rangeIndex) adding(row int64, emit Emit) Emit {
	if x == nil {
		return emit
	}
	return func(columns []arrow.Array, done float64) error {
		values := array.NewInt64Builder(memory.DefaultAllocator)
		for end := row + int64(columns[0].Len()); row < end; row++ {
			values.Append(x.Start + row*x.Step)
		}
		return emit(append(slices.Clip(columns), values.NewArray()), done)
	}
}
