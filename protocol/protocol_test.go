package protocol_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/protocol"
)

func ExampleParseShape() {
	shape, _ := protocol.ParseShape("?,5")
	fmt.Println(shape.JSON(), shape.Batch())
	// Output: [null,5] (None, None, 5)
}

func TestShapeSpellings(t *testing.T) {
	for text, want := range map[string]string{
		"28,28": "[28,28]", "(None, 5)": "[null,5]", "-1": "[null]", "(3,)": "[3]", "": "[]", "[0, ?]": "[0,null]",
		"-2": "", "2x3": "", "1,,2": "", "99999999999": "",
	} {
		shape, err := protocol.ParseShape(text)
		if (err != nil) != (want == "") || (err == nil && shape.JSON() != want) {
			t.Errorf("ParseShape(%q) = %s, %v; want %q", text, shape.JSON(), err, want)
		}
	}
	for text, want := range map[string]string{"[null,-1,3]": "[null,null,3]", "[-2]": "", `"3"`: "", "[1.5]": "", "null": ""} {
		var shape protocol.Shape
		err := json.Unmarshal([]byte(text), &shape)
		if (err != nil) != (want == "") || (err == nil && shape.JSON() != want) {
			t.Errorf("Unmarshal(%s) = %s, %v; want %q", text, shape.JSON(), err, want)
		}
	}
}

func TestTicketRoundTrip(t *testing.T) {
	for _, want := range []protocol.Request{
		{Dataset: "d"},
		{
			Dataset: "d", Epoch: 1, Seed: 1<<64 - 1, Shuffle: new(false), ShuffleWindow: 9, Shards: 3, Shard: 2, BatchSize: 4,
			Remainder: protocol.Mask, Resume: &protocol.Resume{Dataset: "x", Order: "global", Position: 5, Step: 1},
			Concat:  map[string]protocol.Concat{"x": {Columns: []string{"b"}, FillNulls: map[string]protocol.Value{"b": "NaN"}}},
			Jagged:  map[string]protocol.Jagged{"ids": {Columns: []string{"a"}}},
			Batches: protocol.Batches{Start: 1, Stride: 2, Count: new(int64(0))}, Columns: []string{"b", "a"},
		},
		{
			Mix: []protocol.Source{{Dataset: "a", Weight: 0.7, Filter: "x < 1"}, {Dataset: "b"}}, EpochLength: 9, RowIndex: true,
			Pack:       &protocol.Pack{Column: "t", Length: 8, Value: "-9007199254740993", With: protocol.Fillers{"u": "-1"}},
			Transforms: []protocol.Transform{{FillNulls: map[string]protocol.Value{"a": "", "b": "1", "c": "true", "d": "null", "e": "1 ", "f": "NaN"}}},
			Pad:        map[string]protocol.Pad{"a": {}, "b": {Length: protocol.Sizes{4}}, "c": {Multiple: protocol.Sizes{protocol.Dynamic, 2}}},
		},
	} {
		if got, err := protocol.ParseRequest(want.Ticket()); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s came back as %+v, %v", want.Ticket(), got, err)
		}
	}
}

func TestBadRequests(t *testing.T) {
	for keys, want := range map[string]string{
		`"Seed":1`:                 `unknown key "Seed"`,
		`"batches":{"step":1}`:     `unknown key "batches.step"`,
		`"seed":-1`:                `"seed" must be an integer from 0`,
		`"epoch":1.5`:              `"epoch" must be an integer`,
		`"shuffle":"no"`:           `"shuffle" must be true or false, got string`,
		`"columns":"a"`:            `"columns" must be a list`,
		`"columns":[]`:             `"columns" is empty`,
		`"resume":3`:               `"resume" must be an object`,
		`"shards":0`:               `"shards" is 0; it must be at least 1`,
		`"shards":70000`:           `it must be at most 65536`,
		`"shard":1`:                `"shard" is 1, which is out of range`,
		`"shard":-1`:               `"shard" is -1, which is out of range`,
		`"batch_size":0`:           `"batch_size" is 0`,
		`"shuffle_window":-1`:      `"shuffle_window" is -1`,
		`"batches":{"stride":0}`:   `"batches.stride" is 0`,
		`"batches":{"start":-1}`:   `"batches.start" is -1`,
		`"batches":{"count":-1}`:   `"batches.count" is -1`,
		`"remainder":"pad"`:        `"remainder" is "pad"`,
		`"epoch":1}{"dataset":"e"`: `malformed JSON`,
	} {
		_, err := protocol.ParseRequest([]byte(`{"dataset":"d",` + keys + `}`))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", keys, err, want)
		}
	}
}

// FuzzParseRequest checks that a request which is accepted is also accepted as its own ticket, unchanged.
func FuzzParseRequest(f *testing.F) {
	for _, keys := range []string{
		`"shards":2,"shard":1,"batches":{"start":1,"count":null},"resume":{"id":"d","position":4}`,
		`"split":{"column":"a","fractions":[0.5,0.5],"index":1,"within":{"column":"b","fractions":[1],"index":0}}`,
		`"pack":{"column":"t","length":8,"with":["u"],"value":-1},"pad":{"a":{"length":[null,3],"multiple":2}}`,
		`"transforms":[{"encode":{"a":null,"b":["x",1],"c":{"datasets":["e"],"unseen":"next"}}},{"reshape":{"a":[null,2]}}]`,
	} {
		f.Add([]byte(`{"dataset":"d",` + keys + `}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := protocol.ParseRequest(data)
		if err != nil {
			return
		}
		if second, err := protocol.ParseRequest(first.Ticket()); err != nil || !bytes.Equal(second.Ticket(), first.Ticket()) {
			t.Errorf("%s came back as %s, %v", first.Ticket(), second.Ticket(), err)
		}
	})
}
