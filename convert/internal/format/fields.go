package format

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/schema"
)

// HuggingFaceKey is the key of a schema's metadata under which Hugging Face stores its features.
const HuggingFaceKey = "huggingface"

// Fields returns those fields of a schema that the user wants, with the names of their classes.
func Fields(s *arrow.Schema, r *reading.Rules) ([]schema.Field, error) {
	kept := slices.DeleteFunc(s.Fields(), func(f arrow.Field) bool { return !r.Keeps(f.Name) })
	if len(kept) == 0 && len(r.Columns) > 0 {
		return nil, r.NoColumnsError()
	}
	fields, err := schema.FromArrow(arrow.NewSchema(kept, nil))
	var saved struct {
		Info struct{ Features map[string]any }
	}
	notes, _ := s.Metadata().GetValue(HuggingFaceKey)
	_ = json.Unmarshal([]byte(notes), &saved) // features that cannot be read count as none
	nameClasses(fields, saved.Info.Features)
	return fields, err
}

// nameClasses gives Hugging Face's ClassLabel fields their class names, at any depth.
func nameClasses(fields []schema.Field, features map[string]any) {
	for i, f := range fields {
		feature := elementFeature(features[f.Name])
		if f.DType == schema.Struct {
			nameClasses(f.Fields, feature)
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

// CheckRows fails unless all the columns of a batch have its number of rows.
func CheckRows(batch arrow.RecordBatch) error {
	for i, c := range batch.Columns() {
		if int64(c.Len()) != batch.NumRows() {
			return fmt.Errorf("column %q has %d rows in a batch of %d", batch.ColumnName(i), c.Len(), batch.NumRows())
		}
	}
	return nil
}
