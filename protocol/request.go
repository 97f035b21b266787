// Package protocol defines the JSON that travels in flightsrv's Flight calls.
//
// It imports only the standard library, so it works beside any version of Arrow.
package protocol

import (
	"encoding/json"
	"slices"
)

// Remainder says what happens to the rows at the end of an epoch that do not fill a step.
// Under each of them, every shard gets the same number of batches.
type Remainder string

// The remainders.
const (
	Repeat Remainder = "repeat" // repeat fewer than Shards rows; the last batch may be short
	Drop   Remainder = "drop"   // send only steps that fill every shard's batch
	Mask   Remainder = "mask"   // fill every batch, and mark the filler in ValidColumn
	Exact  Remainder = "exact"  // add nothing; the last batch may be short or empty
	Spread Remainder = "spread" // add nothing, and share the last rows between two steps so that no batch is empty
)

// ValidColumn is the boolean column that Mask adds. It is false on filler rows.
const ValidColumn = "_valid"

// LatestOrder is the order that GetFlightInfo and the clients choose. See docs/order.md.
const LatestOrder = 2

// Request asks for one epoch of a dataset. It is both GetFlightInfo's command and DoGet's ticket.
// A zero field stands for its default.
type Request struct {
	Dataset       string    `json:"dataset,omitzero"` // a name, an id or a unique id prefix
	Epoch         uint64    `json:"epoch"`
	Seed          uint64    `json:"seed"`
	Shuffle       *bool     `json:"shuffle,omitzero"`        // default true
	ShuffleWindow int64     `json:"shuffle_window,omitzero"` // bytes of rows mixed at once
	Order         int       `json:"order,omitzero"`          // 1 or 2. A ticket without it is of order 1; GetFlightInfo chooses 2.
	Replicas      int       `json:"replicas,omitzero"`       // the servers that order 2 deals for; GetFlightInfo fills it in
	RowGroups     []int64   `json:"row_groups,omitzero"`     // shuffle only whole groups of so many rows; if empty, the cache's own
	Shards        int       `json:"shards,omitzero"`
	Shard         int       `json:"shard"`
	BatchSize     int       `json:"batch_size,omitzero"`
	Remainder     Remainder `json:"remainder,omitzero"`
	GatherOrder   bool      `json:"gather_order,omitzero"` // the shards' batches, joined in order, have their filler last
	EqualEpochs   bool      `json:"equal_epochs,omitzero"` // all epochs have one number of steps
	Resume        *Resume   `json:"resume"`
	Batches       Batches   `json:"batches"`
	Columns       []string  `json:"columns,omitzero"` // by the names that they have after Transforms

	// The stages, in the order in which they run. The shuffle follows EpochLength, and the
	// dealing to shards follows MaxTokens.
	NGram       *NGram         `json:"ngram,omitzero"`
	Split       *Split         `json:"split,omitzero"`
	Filter      string         `json:"filter,omitzero"`       // an expression, such as "label == 3"
	Rows        []int64        `json:"rows,omitzero"`         // serve just these, by their indices among the rows that pass Split and Filter
	Balance     string         `json:"balance,omitzero"`      // a column whose classes are drawn equally often
	Weights     string         `json:"weights,omitzero"`      // a column that says how often each row is drawn
	Mix         []Source       `json:"mix,omitzero"`          // in place of Dataset
	MixBy       string         `json:"mix_by,omitzero"`       // a column of sequences; the weights of Mix are then shares of its elements
	EpochLength int64          `json:"epoch_length,omitzero"` // rows to draw; default as many as pass Split and Filter
	Pack        *Pack          `json:"pack,omitzero"`
	MaxTokens   *MaxTokens     `json:"max_tokens,omitzero"`
	RowIndex    bool           `json:"row_index,omitzero"` // adds RowColumn, and SourceColumn to a mix
	RowSeed     bool           `json:"row_seed,omitzero"`  // adds SeedColumn
	Transforms  []Transform    `json:"transforms,omitzero"`
	Pad         map[string]Pad `json:"pad,omitzero"`

	// These join columns into new ones, whose names are their keys. By default, Columns then leaves out those that were joined.
	Concat map[string]Concat `json:"concat,omitzero"`
	Jagged map[string]Jagged `json:"jagged,omitzero"`
}

// Batches picks some of a shard's batches, counted from the resume point.
type Batches struct {
	Start  int64  `json:"start"`
	Stride int64  `json:"stride,omitzero"` // default 1
	Count  *int64 `json:"count"`           // default all
}

// Resume is a point in an epoch. Take it from a batch's metadata and pass it back unchanged.
type Resume struct {
	Dataset  string `json:"id"`
	Epoch    uint64 `json:"epoch"`
	Seed     uint64 `json:"seed"`
	Order    string `json:"order"`    // the keys that chose and ordered the rows
	Position int64  `json:"position"` // rows, or batches under MaxTokens, consumed by all shards together
	Step     int64  `json:"step"`     // the number of the next step
	Mix      *Phase `json:"mix,omitzero"`
	Equal    bool   `json:"equal,omitzero"` // EqualEpochs set the epoch's length

	// These take the place of the request's Order and Replicas. Both are 0 if the epoch's rows come as in order 1.
	Version  int `json:"version,omitzero"`
	Replicas int `json:"replicas,omitzero"`
}

// Phase is the part of a mix's epoch since its weights last changed.
type Phase struct {
	Position int64   `json:"position"`       // at which it began
	Taken    []int64 `json:"taken"`          // the rows that each source had given by then
	Shares   []int64 `json:"shares"`         // the weights, as whole numbers
	Lanes    []byte  `json:"lanes,omitzero"` // under order 2, how Taken is divided among the lanes
}

// BatchMetadata is the app_metadata of each batch.
type BatchMetadata struct {
	Step   int64  `json:"step"`
	Resume Resume `json:"resume"`

	// In a step that has filler, the rows of all shards together that are filler, and those that are not.
	Filler  int64 `json:"filler,omitzero"`
	Genuine int64 `json:"genuine,omitzero"`
}

// InfoMetadata is the app_metadata of a FlightInfo.
type InfoMetadata struct {
	Steps     int64    `json:"steps"`               // batches in each shard's stream
	StepsVary bool     `json:"steps_vary,omitzero"` // other epochs may have a few more or fewer
	Columns   []Column `json:"columns,omitzero"`    // as served, if a stage changes them
	Job       *Job     `json:"job,omitzero"`        // from PollFlightInfo

	Numberings []Numbering   `json:"numberings,omitzero"` // of the served fields that have classes
	Sources    []SourceDraws `json:"sources,omitzero"`    // of a mix
}

// SourceDraws tells how much of a mix's source one whole epoch takes.
type SourceDraws struct {
	Rows  int64 `json:"rows"`  // that pass its filters and splits
	Drawn int64 `json:"drawn"` // with repeats
}

// Ticket returns the request as a ticket or a command. It is nil if a weight, a fraction or a gap
// is NaN or infinite, which JSON cannot say.
func (r Request) Ticket() []byte {
	data, _ := json.Marshal(r)
	return data
}

// LeavesOrderOpen reports whether a request is to get LatestOrder. One that spells out the defaults, as a server's
// ticket does, is such a ticket: if it names no order, it was stored under order 1, and keeps its rows.
func (r Request) LeavesOrderOpen() bool {
	isTicket := r.Shuffle != nil && r.ShuffleWindow != 0 && r.Shards != 0 && r.Remainder != "" && r.Batches.Stride != 0 && r.Columns != nil
	return r.Order == 0 && r.Resume == nil && (!isTicket || r.Replicas > 0)
}

// Sources returns the sources of the mix, or else the dataset as the only one.
func (r Request) Sources() []Source {
	if r.Mix != nil {
		return r.Mix
	}
	return []Source{{Dataset: r.Dataset, Weight: 1}}
}

// Datasets returns each dataset that the request needs: its Sources, and those that have its classes.
func (r Request) Datasets() (all []string) {
	for _, source := range r.Sources() {
		all = append(all, source.Dataset)
	}
	for _, t := range r.Transforms {
		for _, e := range t.Encode {
			all = append(all, e.Datasets...)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Pin returns the request with ids in place of the names of its Sources.
func (r Request) Pin(ids []string) Request {
	if r.Mix == nil {
		r.Dataset = ids[0]
	}
	r.Mix = slices.Clone(r.Mix)
	for i := range r.Mix {
		r.Mix[i].Dataset = ids[i]
	}
	return r
}
