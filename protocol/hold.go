package protocol

import "time"

// The actions by which a reader keeps its datasets in the cache while no stream is open.
const (
	HoldAction    = "hold"    // Hold; an empty object
	ReleaseAction = "release" // Hold; a Released
)

// HoldLife is how long a hold lasts unless it is taken again.
const HoldLife = 2 * time.Minute

// Hold names one reader's holds. They are kept in the cache, so each call may go to any of its servers.
type Hold struct {
	Holder   string   `json:"holder"`   // a random UUID that the reader chooses
	Datasets []string `json:"datasets"` // whole ids
}

// Released lists the datasets that had been removed, and went with their last hold.
type Released struct {
	Deleted []string `json:"deleted"`
}
