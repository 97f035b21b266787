package protocol

import "time"

// GC is the body of the gc action. With no limit, it evicts only superseded datasets that were never streamed.
type GC struct {
	MaxSize    *int64   `json:"max_size,omitzero"`   // in bytes; the least recently used datasets go until the rest fit
	OlderThan  *float64 `json:"older_than,omitzero"` // in seconds; datasets go that have not been used for so long
	Superseded *float64 `json:"superseded,omitzero"` // in seconds; datasets go that have been superseded, and not used, for so long
	Grace      *float64 `json:"grace,omitzero"`      // in seconds; how long a stream protects its dataset after its end
	DryRun     bool     `json:"dry_run,omitzero"`
}

// Collection tells what a collection did, or would do.
type Collection struct {
	DryRun     bool        `json:"dry_run"`
	Deleted    []Collected `json:"deleted"`
	Kept       []Collected `json:"kept"`                // the datasets that stand in the way of a limit
	Leftovers  int         `json:"leftovers"`           // files that belonged to no dataset
	Freed      int64       `json:"freed"`               // bytes
	Bytes      int64       `json:"bytes"`               // of the parts that remain
	Claimed    int64       `json:"claimed,omitzero"`    // those of them that only unfinished conversions need
	Unfinished int64       `json:"unfinished,omitzero"` // those of pieces that no dataset lists, which a map or a source may use again
	Superseded int         `json:"superseded,omitzero"` // how many superseded datasets remain
}

// Collected is a dataset that a collection has deleted, or had to keep.
type Collected struct {
	ID       string    `json:"id"`
	Names    []string  `json:"names,omitzero"`
	Bytes    int64     `json:"bytes,omitzero"` // that its deletion frees
	LastUsed time.Time `json:"last_used"`
	Reason   Reason    `json:"reason"`
}

// Reason says why a dataset is deleted or kept.
type Reason string

// The reasons.
const (
	Removed    Reason = "removed"    // rm has asked for it
	Unused     Reason = "unused"     // for older_than
	Evicted    Reason = "evicted"    // for max_size
	Superseded Reason = "superseded" // a newer dataset has taken its place

	Pinned Reason = "pinned"
	InUse  Reason = "in_use" // it is being read or written
	Recent Reason = "recent" // its last stream ended within the grace
)

// Preload is the body of the preload action.
type Preload struct {
	Dataset  string `json:"dataset"`
	Progress bool   `json:"progress,omitzero"` // send Updates before the Description
}

// Verify is the body of the verify action.
type Verify struct {
	Dataset  string `json:"dataset,omitzero"`  // by default, the whole cache
	Progress bool   `json:"progress,omitzero"` // send Updates before the Verification
}

// Verification tells how much was checked, and what was found.
type Verification struct {
	Datasets int      `json:"datasets"`
	Parts    int      `json:"parts"`
	Bytes    int64    `json:"bytes"`
	Damage   []Damage `json:"damage"`
}

// Damage is a file of the cache that is missing or altered.
type Damage struct {
	File     string   `json:"file"`              // within the cache
	Problem  string   `json:"problem"`           // with the remedy
	Datasets []string `json:"datasets,omitzero"` // the ids of those that cannot be read in full
	Names    []string `json:"names,omitzero"`    // theirs
}
