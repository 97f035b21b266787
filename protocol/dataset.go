package protocol

import (
	"time"

	"github.com/flightsrv/flightsrv/schema/shape"
)

// Keys in the metadata of a served schema.
const (
	DatasetKey    = "flightsrv.dataset"     // on the schema: the dataset's id, or those of a mix with commas between
	ShapeKey      = "flightsrv.shape"       // on each field: its Shape, as JSON
	MaxShapeKey   = "flightsrv.max_shape"   // on a field with a dynamic dimension
	PaddedKey     = "flightsrv.padded"      // on a field whose rows have one shape in each batch
	ClassesKey    = "flightsrv.classes"     // on a label: the name of each value, as a JSON list
	SparseSizeKey = "flightsrv.sparse_size" // on a struct of indices and values: the length of the vectors that it stands for
)

// AnnotationKey holds a field's Annotation as JSON, in a served schema and in an uploaded one.
const AnnotationKey = "flightsrv.annotation"

// Keys in the metadata of an uploaded column of integers. A served column has FillerKey too.
const (
	ServedAsKey = "flightsrv.served_as" // a wider dtype, in which the column is read
	FillerKey   = "flightsrv.filler"    // the default value for padding and packing
)

// Description tells what a dataset holds. In a listing it has no Origin, no files and no Skipped.
type Description struct {
	ID       string        `json:"id"`
	Name     string        `json:"name"` // empty if no name points at the dataset
	Rows     int64         `json:"rows"`
	Bytes    int64         `json:"bytes"`           // the size of its files
	Cached   bool          `json:"cached"`          // a conversion found the work already done
	Reused   int           `json:"reused,omitzero"` // or else, the files whose parts it found
	Pinned   bool          `json:"pinned,omitzero"`
	Columns  []Column      `json:"columns"`
	Origin   *Origin       `json:"origin,omitzero"`
	FileURLs []string      `json:"file_urls,omitzero"` // its Parquet files, in row order, if they hold just its columns
	Groups   []ColumnGroup `json:"groups,omitzero"`    // or else, the files of each group
	Skipped  int64         `json:"skipped,omitzero"`   // the rows that its map or its conversion left out after an error

	UnlistedFiles *UnlistedFiles `json:"unlisted_files,omitzero"` // in place of FileURLs, if they are too many
	Superseded    time.Time      `json:"superseded,omitzero"`     // when a newer dataset took its place; only the list action gives it
}

// ColumnGroup is some columns of all of a dataset's rows. Its files may hold other columns too.
type ColumnGroup struct {
	Columns  []string `json:"columns"`
	FileURLs []string `json:"file_urls,omitzero"` // in row order

	UnlistedFiles *UnlistedFiles `json:"unlisted_files,omitzero"` // in place of FileURLs, if they are too many
}

// MaxFileURLs is how many files of a group a description is sure to list. That is about 5 TB.
const MaxFileURLs = 20_000

// UnlistedFiles stands for the files of a group. The files action lists them.
type UnlistedFiles struct {
	Count int    `json:"count"`
	Hash  string `json:"hash"` // equal for groups with the same files
}

// FileQuery is the body of the files action.
type FileQuery struct {
	Dataset string `json:"dataset"`         // give its id, since a name may move between two calls
	Group   int    `json:"group,omitzero"`  // an index into its description's Groups
	Cursor  int    `json:"cursor,omitzero"` // the Next of the last result
}

// FileList is some consecutive files of a group.
type FileList struct {
	FileURLs []string `json:"file_urls"`
	Next     int      `json:"next,omitzero"` // 0 after the last file
}

// Column describes a column, or a field inside one.
type Column struct {
	Name       string      `json:"name"`
	DType      string      `json:"dtype"`              // the type of its elements, as they are read
	StoredAs   string      `json:"stored_as,omitzero"` // the narrower dtype in its files, if any
	Filler     *int64      `json:"filler,omitzero"`    // the default value for padding and packing
	Shape      Shape       `json:"shape"`
	MaxShape   Shape       `json:"max_shape,omitzero"`   // set if a dimension is dynamic
	Lengths    []Histogram `json:"lengths,omitzero"`     // for each dynamic dimension that a row shows
	Nulls      int64       `json:"nulls,omitzero"`       // values that are null as a whole
	InnerNulls int64       `json:"inner_nulls,omitzero"` // null lists and elements inside arrays
	Classes    []string    `json:"classes,omitzero"`     // the name of each value of a label
	SparseSize int         `json:"sparse_size,omitzero"` // the length of the vectors that a struct of indices and values stands for
	IndexBase  *int        `json:"index_base,omitzero"`  // the index that a libsvm source gives the first of those values
	Annotation *Annotation `json:"annotation,omitzero"`  // set if the values belong to the row's image
	Fields     []Column    `json:"fields,omitzero"`      // a struct's fields, or a map's key and value
}

// Histogram counts the lists on one dynamic dimension by their lengths. Counts[i] is of the
// lengths from Start + i*Width up to the next bin.
type Histogram struct {
	Dim    int     `json:"dim"` // an index into the column's Shape
	Min    int     `json:"min"`
	Max    int     `json:"max"`
	Sum    int64   `json:"sum"` // of all the lengths
	Start  int     `json:"start"`
	Width  int     `json:"width"`
	Counts []int64 `json:"counts"`
}

// Origin tells of the first conversion that gave a dataset.
type Origin struct {
	Time        time.Time        `json:"time"`
	Host        string           `json:"host,omitzero"`    // the machine that had the sources
	Sources     []string         `json:"sources,omitzero"` // none for a frame
	Files       int              `json:"files,omitzero"`
	Bytes       int64            `json:"bytes,omitzero"`  // of those files
	Pieces      int              `json:"pieces,omitzero"` // of a source that a client read
	Uploaded    bool             `json:"uploaded,omitzero"`
	Shapes      map[string]Shape `json:"shapes,omitzero"` // as declared
	DType       string           `json:"dtype,omitzero"`
	Compression string           `json:"compression,omitzero"`
	Map         *Mapped          `json:"map,omitzero"`     // if a map made it
	Skipped     []SkippedRow     `json:"skipped,omitzero"` // the first thousand that a conversion left out, by their indices in the source
	Reading
}

// Shape holds the dimensions of one row's value: sizes, or Dynamic.
type Shape = shape.Shape

// Dynamic marks a dimension on which rows differ. In JSON it is null.
const Dynamic = shape.Dynamic

// ParseShape reads a shape as people type it: "28,28", "?,5" or "(None, 5)".
func ParseShape(text string) (Shape, error) { return shape.Parse(text) }
