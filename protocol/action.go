package protocol

// The types of DoAction, each with its body and its result.
const (
	WarmAction    = "warm"    // Warm; a Description, after Updates if it asks for progress
	InspectAction = "inspect" // Target; a Description
	FilesAction   = "files"   // FileQuery; a FileList
	LookupAction  = "lookup"  // Upload; a Description
	RemoveAction  = "rm"      // Target; a Removal
	PinAction     = "pin"     // Target; a Description
	UnpinAction   = "unpin"   // Target; a Removal
	GCAction      = "gc"      // GC; a Collection
	PreloadAction = "preload" // Preload; a Description, after Updates if it asks for progress
	VerifyAction  = "verify"  // Verify; a Verification, after Updates if it asks for progress
	ListAction    = "ls"      // no body; a list of Descriptions
	JobsAction    = "jobs"    // JobQuery; a list of Jobs
	CancelAction  = "cancel"  // JobTarget; a Job
	VersionAction = "version" // no body; a Version
	FormatsAction = "formats" // no body; how to recognise the source formats, for a client that sends files

	ReplicasAction = "replicas" // no body; the URIs of the cache's servers, if the server was told them
)

// Busy starts the plain message of a ResourceExhausted error that may be retried. It is for stock
// clients, which get no Failure. The refused call has changed nothing.
const Busy = "the server is busy:"

// Headers, each with the value "true".
const (
	// OneShardHeader asks GetFlightInfo for one endpoint, that of the request's shard, in place of every shard's.
	OneShardHeader = "flightsrv-one-shard"
	// AdmittedHeader answers a DoPut's schema once the server is ready for rows. It is not Busy after that.
	AdmittedHeader = "flightsrv-admitted"
)

// Target is the body of an action on one dataset.
type Target struct {
	Dataset string `json:"dataset"`
}

// Removal tells what became of a dataset that lost a name or a pin. After rm, one that is neither
// deleted nor kept by a name or a pin is held by a stream, and goes when the last one ends.
type Removal struct {
	ID      string   `json:"id"`
	Name    string   `json:"name"` // the name that was dropped, if any
	Deleted bool     `json:"deleted"`
	KeptBy  []string `json:"kept_by,omitzero"` // the names that still point at the dataset
	Pinned  bool     `json:"pinned,omitzero"`
}

// Upload is the command of a DoPut. The upload is published only if Rows matches what arrived,
// or if Rows is nil and the metadata of the last message is a Commit.
//
// It is also the body of the lookup action, which skips an upload that was already done with
// the same Fingerprint and options.
type Upload struct {
	Name        string           `json:"name,omitzero"`
	Force       bool             `json:"force,omitzero"` // as in Warm
	Pin         bool             `json:"pin,omitzero"`
	Shapes      map[string]Shape `json:"shapes,omitzero"`
	DType       string           `json:"dtype,omitzero"`
	Compression string           `json:"compression,omitzero"` // "zstd", or "none" as by default
	Rows        *int64           `json:"rows,omitzero"`
	Reading

	Fingerprint string `json:"fingerprint,omitzero"` // the client's hash of all that it sends

	// With these, the upload is a partition of a draft. It publishes nothing, and gives a Receipt.
	Draft     string `json:"draft,omitzero"`
	Partition *int   `json:"partition,omitzero"`

	// With this, the upload is a piece of a map. It publishes nothing, and takes no other option but Compression.
	Piece *PieceReport `json:"piece,omitzero"`

	// With this, the upload is a piece of a source. It publishes nothing, and gives a PieceReceipt.
	SourcePiece *SourcePiece `json:"source_piece,omitzero"`
}

// Commit is the metadata that marks an upload as complete.
type Commit struct {
	Commit bool `json:"commit"`
}

// Version identifies a build of flightsrv.
type Version struct {
	Version     string `json:"version"`
	Commit      string `json:"commit,omitzero"`
	CacheFormat int    `json:"cache_format"` // the newest that it writes and reads
	Go          string `json:"go"`
	Platform    string `json:"platform"`
}
