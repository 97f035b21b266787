package protocol

// The actions by which many processes upload one dataset, each a partition of it. A partition goes
// up by DoPut, with an Upload that has a Draft, and gives a Receipt.
const (
	BeginAction   = "begin"   // no body; a Draft
	RenewAction   = "renew"   // Draft; a Draft
	CommitAction  = "commit"  // Publish; a Published
	RewriteAction = "rewrite" // Rewrite; a Receipt
	EndAction     = "end"     // Draft; a Draft
)

// Draft names a dataset that is being uploaded in partitions.
type Draft struct {
	Draft string `json:"draft"`
}

// Receipt stands for an uploaded partition, within its draft.
type Receipt struct {
	Receipt string `json:"receipt"`
}

// Publish is the body of the commit action. Its options are those that every partition went up with.
type Publish struct {
	Upload
	Receipts []string `json:"receipts"` // one for each partition, in order; null or empty for one that has no rows
}

// Published is the result of a commit. If Dataset is nil, nothing was published: some partitions store
// arrays in an encoding that does not fit the other partitions' rows, and must be rewritten first.
type Published struct {
	Dataset *Description `json:"dataset,omitzero"`
	Rewrite []int        `json:"rewrite,omitzero"` // the partitions to rewrite, before committing again
	Like    string       `json:"like,omitzero"`    // for those calls
}

// Rewrite asks for an uploaded partition to be stored as a commit has asked.
type Rewrite struct {
	Draft   string `json:"draft"`
	Receipt string `json:"receipt"`
	Like    string `json:"like"`
}
