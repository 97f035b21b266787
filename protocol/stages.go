package protocol

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// The columns that Request.RowIndex adds.
const (
	RowColumn    = "_row"    // the row's index in its dataset's stored order
	SourceColumn = "_source" // in a mix, the index of the row's source
)

// SeedColumn is the column that Request.RowSeed adds: a random number for each draw of a row.
const SeedColumn = "_seed"

// The endings of the columns that Pad, Pack and Jagged add to a column's name.
const (
	LengthSuffix    = "_length"
	SegmentsSuffix  = "_segment_ids"
	PositionsSuffix = "_positions"
)

// NGram asks for windows of consecutive rows in place of rows.
type NGram struct {
	Length int      `json:"length"`
	Stride int      `json:"stride,omitzero"`  // default 1
	Group  string   `json:"group,omitzero"`   // a column that is the same throughout a window
	Time   string   `json:"time,omitzero"`    // a column whose values never decrease within a group
	MaxGap *float64 `json:"max_gap,omitzero"` // between neighbours in Time; in seconds, if that holds times
}

// Split keeps one of several parts of the rows, by a hash of a key.
type Split struct {
	Column    string    `json:"column"` // or RowColumn, for rows that have no key
	Fractions []float64 `json:"fractions"`
	Index     int       `json:"index"`
	Within    *Split    `json:"within,omitzero"` // the part that this split divides further
}

// Source is one dataset of a mix.
type Source struct {
	Dataset string  `json:"dataset"`
	Weight  float64 `json:"weight"` // its share of the rows or of Request.MixBy, relative to the other weights
	Filter  string  `json:"filter,omitzero"`
	Split   *Split  `json:"split,omitzero"`
}

// MaxTokens asks for batches of rows of similar length, in place of a batch size.
type MaxTokens struct {
	Column   string   `json:"column"`
	Budget   int      `json:"budget"`            // the most that a batch's rows times its longest may be
	Multiple int      `json:"multiple,omitzero"` // lengths count as rounded up to this; default as Pad rounds the column
	With     []string `json:"with,omitzero"`     // further columns that count, each with its own longest
}

// Columns returns all the columns that count towards the budget.
func (m MaxTokens) Columns() []string { return append([]string{m.Column}, m.With...) }

// Pack asks for rows of a fixed length, each of which holds several sequences.
type Pack struct {
	Column   string  `json:"column"`
	Length   int     `json:"length"`
	Cut      bool    `json:"cut,omitzero"`      // a sequence goes on in the next row
	Truncate bool    `json:"truncate,omitzero"` // a sequence that is longer than a row loses its end
	Value    Value   `json:"value,omitzero"`    // fills what is left of a row
	With     Fillers `json:"with,omitzero"`     // columns with an element for each token, which are packed alike
}

// Fillers has a filler for each of some columns. In JSON, a list of names gives each its default.
type Fillers map[string]Value

// UnmarshalJSON implements json.Unmarshaler.
func (f *Fillers) UnmarshalJSON(data []byte) error {
	if !unmarshalByName(data, (*map[string]Value)(f)) {
		return fmt.Errorf(`"with" is %.60s; give a list of columns, or a filler for each, as in {"labels": -100}`, data)
	}
	return nil
}

// unmarshalByName reads an object, or a list of names, each of which gets a zero.
func unmarshalByName[T any](data []byte, to *map[string]T) (ok bool) {
	var names []string
	if json.Unmarshal(data, &names) != nil {
		return json.Unmarshal(data, to) == nil
	}
	for _, name := range names {
		if *to == nil {
			*to = make(map[string]T)
		}
		(*to)[name] = *new(T)
	}
	return true
}

// Transform is one change to the columns. Just one of its fields is set.
type Transform struct {
	Drop      []string          `json:"drop,omitzero"`
	Rename    map[string]string `json:"rename,omitzero"` // from old names to new
	Cast      map[string]string `json:"cast,omitzero"`   // to dtypes
	Reshape   map[string]Shape  `json:"reshape,omitzero"`
	FillNulls map[string]Value  `json:"fill_nulls,omitzero"`
	AsBytes   []string          `json:"as_bytes,omitzero"` // text or binary, to become arrays of uint8
	Encode    Encodings         `json:"encode,omitzero"`   // text or integers, to become the number of their class
}

// Pad makes a column's rows all of one shape. By default that is the smallest that holds the batch.
type Pad struct {
	Value    Value `json:"value,omitzero"`
	Length   Sizes `json:"length,omitzero"`
	Multiple Sizes `json:"multiple,omitzero"` // one number stands for all the dimensions
	Truncate bool  `json:"truncate,omitzero"` // a row that is longer than Length or MaxLength loses its end

	MaxLength Sizes   `json:"max_length,omitzero"` // a limit, below which the batch's longest decides
	Side      Side    `json:"side,omitzero"`       // default Right
	Mask      string  `json:"mask,omitzero"`       // the name of a column to add, which is 0 on filler and 1 elsewhere
	With      Fillers `json:"with,omitzero"`       // columns of the same lengths, which are padded alike
}

// Concat asks for numbers of static shapes side by side, as one float32 matrix.
type Concat struct {
	Columns   []string         `json:"columns"`             // or fields of structs
	FillNulls map[string]Value `json:"fill_nulls,omitzero"` // by field; any other null is an error
}

// Jagged asks for lists of ids in the layout of TorchRec's KeyedJaggedTensor: all the batch's ids of the first
// column, then all those of the second, and so on. A column with LengthSuffix has the lists' lengths in that order.
// The two are meant to be flattened, since their rows are not the batch's.
type Jagged struct {
	Columns []string `json:"columns"` // or fields of structs; a single id counts as a list of one, and nulls are left out
}

// Side says where a row's filler goes.
type Side string

// The sides.
const (
	Left  Side = "left"
	Right Side = "right"
)

// Sizes has a number, or Dynamic for none, for each dynamic dimension of a column. In JSON, one
// number needs no list.
type Sizes []int

// MarshalJSON implements json.Marshaler.
func (s Sizes) MarshalJSON() ([]byte, error) {
	if len(s) == 1 && s[0] != Dynamic {
		return json.Marshal(s[0])
	}
	return Shape(s).MarshalJSON()
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Sizes) UnmarshalJSON(data []byte) error {
	list := string(data)
	if list == "null" {
		return nil
	} else if !strings.HasPrefix(list, "[") {
		list = "[" + list + "]"
	}
	if err := (*Shape)(s).UnmarshalJSON([]byte(list)); err != nil || slices.Contains(*s, 0) {
		return fmt.Errorf(`"pad" has %.60s for a size; give a whole number above 0, or a list with one or null for each dynamic dimension`, data)
	}
	return nil
}

// Value is the text of one element, such as "-100", "true", "NaN" or "<pad>". The dtype of its
// column says how it is read, so no integer is rounded on the way. The empty Value is the column's filler, or else a zero.
type Value string

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) {
	if v.isBare() {
		return []byte(v), nil
	}
	return json.Marshal(string(v))
}

// isBare reports whether v is a JSON number or boolean.
func (v Value) isBare() bool {
	return v == "true" || v == "false" || (json.Valid([]byte(v)) && strings.Trim(string(v), "+-.0123456789eE") == "")
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(data []byte) error {
	if Value(data).isBare() {
		*v = Value(data)
	} else if json.Unmarshal(data, (*string)(v)) != nil {
		return fmt.Errorf("%.60s is not a value to fill with; give a number, a string, true or false", data)
	}
	return nil
}
