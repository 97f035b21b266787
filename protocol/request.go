// Package protocol defines the JSON that travels in flightsrv's Flight calls.
//
// It imports only the standard library, so it works beside any version of Arrow.
package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
)

// Limits on a request.
const (
	MaxShards    = 1 << 16
	MaxBatchSize = math.MaxInt32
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
)

// ValidColumn is the boolean column that Mask adds. It is false on filler rows.
const ValidColumn = "_valid"

// Request asks for one epoch of a dataset. It is both GetFlightInfo's command and DoGet's ticket.
// A zero field stands for its default.
type Request struct {
	Dataset       string    `json:"dataset"` // a name, an id or a unique id prefix
	Epoch         uint64    `json:"epoch"`
	Seed          uint64    `json:"seed"`
	Shuffle       *bool     `json:"shuffle,omitzero"`        // default true
	ShuffleWindow int64     `json:"shuffle_window,omitzero"` // bytes of rows mixed at once
	Shards        int       `json:"shards,omitzero"`
	Shard         int       `json:"shard"`
	BatchSize     int       `json:"batch_size,omitzero"`
	Remainder     Remainder `json:"remainder,omitzero"`
	Resume        *Resume   `json:"resume"`
	Batches       Batches   `json:"batches"`
	Columns       []string  `json:"columns,omitzero"`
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
	Position int64  `json:"position"` // rows consumed by all shards together
	Step     int64  `json:"step"`     // the number of the next step
}

// BatchMetadata is the app_metadata of each batch.
type BatchMetadata struct {
	Step   int64  `json:"step"`
	Resume Resume `json:"resume"`
}

// InfoMetadata is the app_metadata of a FlightInfo.
type InfoMetadata struct {
	Steps int64 `json:"steps"`        // batches in each shard's stream
	Job   *Job  `json:"job,omitzero"` // from PollFlightInfo
}

// Ticket returns the request as a ticket or a command.
func (r Request) Ticket() []byte {
	data, _ := json.Marshal(r) // nothing in a Request can fail to encode
	return data
}

// ParseRequest reads a ticket or a command, and checks all that does not depend on the dataset.
func ParseRequest(data []byte) (Request, error) {
	var r Request
	if err := Decode(data, &r); err != nil {
		return r, err
	}
	// In a Request zero means the default, but a zero that was written out is a mistake.
	var written struct {
		ShuffleWindow *int64 `json:"shuffle_window"`
		Shards        *int64 `json:"shards"`
		BatchSize     *int64 `json:"batch_size"`
		Batches       struct{ Stride *int64 }
	}
	if err := json.Unmarshal(data, &written); err != nil {
		return r, err
	}
	return r, errors.Join(
		inRange("shuffle_window", written.ShuffleWindow, 1, math.MaxInt64),
		inRange("shards", written.Shards, 1, MaxShards),
		inRange("batch_size", written.BatchSize, 1, MaxBatchSize),
		inRange("batches.start", &r.Batches.Start, 0, math.MaxInt64),
		inRange("batches.stride", written.Batches.Stride, 1, math.MaxInt64),
		inRange("batches.count", r.Batches.Count, 0, math.MaxInt64),
		r.check(),
	)
}

func (r Request) check() error {
	switch shards := max(r.Shards, 1); {
	case r.Dataset == "":
		return errors.New(`"dataset" is missing; give a dataset's name or id`)
	case r.Shard < 0 || r.Shard >= shards:
		return fmt.Errorf(`"shard" %d is out of range: with "shards" %d it is from 0 to %d`, r.Shard, shards, shards-1)
	case r.Columns != nil && len(r.Columns) == 0:
		return errors.New(`"columns" is empty; name a column, or leave the key out to get them all`)
	}
	switch r.Remainder {
	case "", Repeat, Drop, Mask, Exact:
		return nil
	}
	return fmt.Errorf(`"remainder" is %q; use "repeat", "drop", "mask" or "exact"`, r.Remainder)
}

func inRange(key string, value *int64, low, high int64) error {
	switch {
	case value != nil && *value < low:
		return fmt.Errorf("%q is %d; it must be at least %d", key, *value, low)
	case value != nil && *value > high:
		return fmt.Errorf("%q is %d; it must be at most %d", key, *value, high)
	}
	return nil
}
