package protocol

// Keys in the metadata of a served schema.
const (
	DatasetKey  = "flightsrv.dataset"   // on the schema: the dataset's id
	ShapeKey    = "flightsrv.shape"     // on each field: its Shape, as JSON
	MaxShapeKey = "flightsrv.max_shape" // on a field with a dynamic dimension
)

// The types of DoAction. Each has one result: a Removal for RemoveAction, and else a Description.
const (
	WarmAction    = "warm"
	InspectAction = "inspect"
	LookupAction  = "lookup"
	RemoveAction  = "rm"
)

// Description tells what a dataset holds.
type Description struct {
	ID       string   `json:"id"`
	Name     string   `json:"name"` // empty if no name points at the dataset
	Rows     int64    `json:"rows"`
	Bytes    int64    `json:"bytes"`  // the size of its files
	Cached   bool     `json:"cached"` // a conversion found the work already done
	Columns  []Column `json:"columns"`
	FileURLs []string `json:"file_urls,omitzero"` // its Parquet files, in row order
}

// Column describes a column, or a field inside one.
type Column struct {
	Name     string   `json:"name"`
	DType    string   `json:"dtype"` // the type of its elements
	Shape    Shape    `json:"shape"`
	MaxShape Shape    `json:"max_shape,omitzero"` // set if a dimension is dynamic
	Nulls    int64    `json:"nulls,omitzero"`     // values that are null as a whole
	Fields   []Column `json:"fields,omitzero"`    // a struct's fields, or a map's key and value
}

// Warm is the body of the warm action.
type Warm struct {
	Sources []string         `json:"sources"` // files, folders and globs on the server
	Name    string           `json:"name,omitzero"`
	Shapes  map[string]Shape `json:"shapes,omitzero"`
	DType   string           `json:"dtype,omitzero"`
}

// Target is the body of an action on one dataset.
type Target struct {
	Dataset string `json:"dataset"`
}

// Removal tells what rm did. If it neither deleted the dataset nor kept it for a name, a stream
// holds it, and it goes when the last one ends.
type Removal struct {
	ID      string   `json:"id"`
	Name    string   `json:"name"` // the name that was dropped, if any
	Deleted bool     `json:"deleted"`
	KeptBy  []string `json:"kept_by,omitzero"` // the names that still point at the dataset
}

// Upload is the command of a DoPut. The upload is published only if Rows matches what arrived,
// or if Rows is nil and the metadata of the last message is a Commit.
//
// It is also the body of the lookup action, which stands in for an upload that has been done
// before with the same Fingerprint, Shapes and DType.
type Upload struct {
	Name   string           `json:"name,omitzero"`
	Shapes map[string]Shape `json:"shapes,omitzero"`
	DType  string           `json:"dtype,omitzero"`
	Rows   *int64           `json:"rows,omitzero"`

	Fingerprint string `json:"fingerprint,omitzero"` // the client's hash of all that it sends
}

// Commit is the metadata that marks an upload as complete.
type Commit struct {
	Commit bool `json:"commit"`
}
