package filter

import (
	"testing"

	"github.com/flightsrv/flightsrv/schema"
)

// What filters choose is tested through the binary, in integration/test_filters.py.
func FuzzCompile(f *testing.F) {
	for _, text := range []string{
		"not 1 < n < 5 and x in [0.5, -1]", "len(`é`) % 2 == 0 || s.t startsWith 'a'", "not (not flag) != null", "at > '2024-03-01'", "-n * 2 / x > 1",
	} {
		f.Add(text)
	}
	fields := []schema.Field{
		{Name: "n", DType: schema.Int64, Classes: []string{"cat"}}, {Name: "x", DType: "float32"}, {Name: "flag", DType: schema.Bool},
		{Name: "é", DType: schema.Int32, Shape: schema.Shape{schema.Dynamic}}, {Name: "at", DType: "date32"}, {Name: "z", DType: schema.Null},
		{Name: "s", DType: schema.Struct, Fields: []schema.Field{{Name: "t", DType: schema.String}}},
	}
	f.Fuzz(func(t *testing.T, text string) {
		if filter, err := Compile(text, fields); (err == nil) != (filter != nil) {
			t.Errorf("%q gave %v and %v", text, filter, err)
		} else if err != nil && len(err.Error()) > 2000 {
			t.Errorf("%q gave an error of %d bytes", text, len(err.Error()))
		}
	})
}
