package protocol

import (
	"bytes"
	"encoding/json"
	"slices"
)

// ClassesAction lists a column's classes. Its body is a ClassSource, and its results are ClassPages.
const ClassesAction = "classes"

// NextNumber is an Encoding's Unseen that stands for the number after its last class.
const NextNumber Value = "next"

// Encodings has an Encoding for each of some columns. In JSON, a list of names gives each the default one.
type Encodings map[string]Encoding

// UnmarshalJSON implements json.Unmarshaler. A column may have just its list of classes, in place of an object.
func (e *Encodings) UnmarshalJSON(data []byte) error {
	var columns map[string]json.RawMessage
	if !unmarshalByName(data, &columns) {
		return errBadEncode(data)
	} else if columns != nil {
		*e = make(Encodings)
	}
	for name, value := range columns {
		if !bytes.HasPrefix(value, []byte("{")) {
			value, _ = json.Marshal(map[string]json.RawMessage{"classes": value}) // it has just been parsed
		}
		var encoding Encoding
		if err := json.Unmarshal(value, &encoding); err != nil {
			return err
		}
		(*e)[name] = encoding
	}
	return nil
}

func errBadEncode(data []byte) error {
	return badOption("transforms.encode", `is %.60s; give a list of columns, or the classes of each, as in {"label": ["no", "yes"]}`, data)
}

// ClassList is classes as text. In JSON, those of a column of integers may be numbers.
type ClassList []string

// UnmarshalJSON implements json.Unmarshaler.
func (l *ClassList) UnmarshalJSON(data []byte) error {
	var values []*Value // pointers, since a null would otherwise become empty text
	if json.Unmarshal(data, &values) != nil || slices.Contains(values, nil) {
		return errBadEncode(data)
	} else if values != nil {
		*l = make(ClassList, len(values))
	}
	for i, value := range values {
		(*l)[i] = string(*value)
	}
	return nil
}

// Encoding says how a column's values become numbers. By default its classes are the column's own values.
type Encoding struct {
	Classes ClassList `json:"classes,omitzero"` // in the order of their numbers; or else they come from the ClassSource
	ClassSource
	Unseen Value `json:"unseen,omitzero"` // the number of any other value, or NextNumber; by default such a value is an error
}

// ClassSource refers to classes by the column in the cache that has them, so that a ticket need not list them.
type ClassSource struct {
	Datasets    []string  `json:"datasets,omitzero"`     // by default those of the request
	Column      string    `json:"column,omitzero"`       // whose distinct values are the classes; by default the one that is encoded
	With        ClassList `json:"with,omitzero"`         // more classes, such as the one that fills its nulls
	StoredOrder bool      `json:"stored_order,omitzero"` // number them as they first appear, and not sorted
}

// ClassPage is a run of classes: strings, or integers.
type ClassPage struct {
	Classes []any `json:"classes"`
}

// Numbering says which class each number of a served field stands for.
type Numbering struct {
	Field    string   `json:"field"`           // as served, with dots
	Name     string   `json:"name"`            // as "encode" has it, or as it is stored
	Encoding Encoding `json:"encoding"`        // gives the same numbers in any request to this cache
	Count    int      `json:"count"`           // of the classes
	Digest   string   `json:"digest"`          // the same for equal lists of classes
	Integers bool     `json:"integers"`        // the classes are integers, and not text
	Null     *int64   `json:"null,omitzero"`   // the number that "fill_nulls" gives to a null
	Stored   string   `json:"stored,omitzero"` // the dtype of the numbers, if they are stored and not encoded
}
