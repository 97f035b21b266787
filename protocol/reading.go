package protocol

import (
	"encoding/json"
	"maps"
	"slices"
)

// Reading says how a source becomes columns. The zero Reading suits an ordinary source.
//
// A field inside a struct is named by a dotted path. In Columns, Types and Stack, * stands for
// any run of characters and ? for one.
type Reading struct {
	Exclude Strings `json:"exclude,omitzero"`  // globs of the files and folders within the source that are left out
	Split   Choice  `json:"split,omitzero"`    // one split of a source that has several, AllSplits, or Off to look for none
	PerFile *bool   `json:"per_file,omitzero"` // whether each array is one row, or holds many
	Like    Choice  `json:"like,omitzero"`     // the dataset whose columns, types and classes to take, or Off

	Columns Strings            `json:"columns,omitzero"` // read only these columns of the source
	Types   map[string]string  `json:"types,omitzero"`   // the dtype of a column's elements
	Stack   map[string]Strings `json:"stack,omitzero"`   // a new array, and the columns that it is made of
	Sparse  Strings            `json:"sparse,omitzero"`  // Spark vectors that stay sparse
	Decode  Decodings          `json:"decode,omitzero"`  // images that become tensors
	Resize  []int              `json:"resize,omitzero"`  // their height and width
	EXIF    *bool              `json:"exif,omitzero"`    // false keeps them as stored, whatever their orientation tag

	Format          string  `json:"format,omitzero"` // of text, whatever its name: csv, tsv or json
	Encoding        string  `json:"encoding,omitzero"`
	Delimiter       string  `json:"delimiter,omitzero"`         // one character, "tab" or "space"
	Quote           string  `json:"quote,omitzero"`             // how a quote is written inside quotes: double, backslash or none
	Skip            *int    `json:"skip,omitzero"`              // the lines above the table
	SkipAfterHeader int     `json:"skip_after_header,omitzero"` // the lines between the header and the rows
	SkipFooter      *int    `json:"skip_footer,omitzero"`       // the lines below the table; 0 says that the last is no row of totals
	Header          *bool   `json:"header,omitzero"`
	ColumnNames     Strings `json:"column_names,omitzero"` // in place of the header's
	Null            Strings `json:"null,omitzero"`         // more words for null; these count in text columns too
	Decimal         string  `json:"decimal,omitzero"`      // "." or ","
	Dates           string  `json:"dates,omitzero"`        // dmy or mdy
	KeepEmptyRows   bool    `json:"keep_empty_rows,omitzero"`

	Query        string `json:"query,omitzero"`
	QueryVersion string `json:"query_version,omitzero"` // the query is not run again while this stays the same
}

// Choice is a name, or Off. In JSON, false stands for Off.
type Choice string

// The Choices that are not names.
const (
	Off       Choice = "false"
	AllSplits Choice = "all" // takes every split, and adds the column "split"
)

// UnmarshalJSON implements json.Unmarshaler.
func (c *Choice) UnmarshalJSON(data []byte) error {
	if string(data) == string(Off) {
		*c = Off
		return nil
	}
	return json.Unmarshal(data, (*string)(c))
}

// Decodings lists columns of images, each as COLUMN or COLUMN=MODE. In JSON, it may also be an object of modes by column.
type Decodings []string

// UnmarshalJSON implements json.Unmarshaler.
func (d *Decodings) UnmarshalJSON(data []byte) error {
	if len(data) == 0 || data[0] != '{' {
		return (*Strings)(d).UnmarshalJSON(data)
	}
	var modes map[string]string
	err := json.Unmarshal(data, &modes)
	for _, column := range slices.Sorted(maps.Keys(modes)) {
		*d = append(*d, column+"="+modes[column])
	}
	return err
}

// Strings is a list of strings. In JSON, one string may stand for a list of one.
type Strings []string

// UnmarshalJSON implements json.Unmarshaler.
func (s *Strings) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && data[0] == '"' {
		*s = make(Strings, 1)
		return json.Unmarshal(data, &(*s)[0])
	}
	return json.Unmarshal(data, (*[]string)(s))
}
