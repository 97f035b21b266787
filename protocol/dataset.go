package protocol

// Keys in the metadata of a served schema.
const (
	DatasetKey  = "flightsrv.dataset"   // on the schema: the dataset's id
	ShapeKey    = "flightsrv.shape"     // on each field: its Shape, as JSON
	MaxShapeKey = "flightsrv.max_shape" // on a field with a dynamic dimension
)

// The types of DoAction. Each answers with one Description.
const (
	WarmAction    = "warm"
	InspectAction = "inspect"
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
	Fields   []Column `json:"fields,omitzero"`    // a struct's fields, or a map's key and value
}

// Warm is the body of the warm action.
type Warm struct {
	Sources []string         `json:"sources"` // files, folders and globs on the server
	Name    string           `json:"name,omitzero"`
	Shapes  map[string]Shape `json:"shapes,omitzero"`
	DType   string           `json:"dtype,omitzero"`
}

// Inspect is the body of the inspect action.
type Inspect struct {
	Dataset string `json:"dataset"`
}

// Upload is the command of a DoPut. The upload is published only if Rows matches what arrived,
// or if Rows is nil and the metadata of the last message is a Commit.
type Upload struct {
	Name   string           `json:"name,omitzero"`
	Shapes map[string]Shape `json:"shapes,omitzero"`
	DType  string           `json:"dtype,omitzero"`
	Rows   *int64           `json:"rows,omitzero"`
}

// Commit is the metadata that marks an upload as complete.
type Commit struct {
	Commit bool `json:"commit"`
}
