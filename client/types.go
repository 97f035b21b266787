package client

import "github.com/flightsrv/flightsrv/protocol"

// The types of package protocol that a caller fills in, and those that a method gives. That package
// also has the parts of results, such as Column, and their constants, such as Running.
type (
	// Request asks for one shard of one epoch. Only Dataset is required.
	Request = protocol.Request
	// Batches picks some of a shard's batches.
	Batches = protocol.Batches
	// Remainder says what happens to the last rows of an epoch.
	Remainder = protocol.Remainder
	// NGram asks for windows of consecutive rows.
	NGram = protocol.NGram
	// Split keeps one of several parts of the rows.
	Split = protocol.Split
	// Source is one dataset of a mix.
	Source = protocol.Source
	// Pack asks for rows that each hold several sequences.
	Pack = protocol.Pack
	// Fillers has a filler for each of some columns.
	Fillers = protocol.Fillers
	// MaxTokens asks for batches under a budget.
	MaxTokens = protocol.MaxTokens
	// Transform is one change to the columns.
	Transform = protocol.Transform
	// Encodings has an Encoding for each of some columns.
	Encodings = protocol.Encodings
	// Encoding says how a column's values become numbers.
	Encoding = protocol.Encoding
	// ClassSource stands for classes that lie in the cache.
	ClassSource = protocol.ClassSource
	// Pad makes a column's rows all of one shape.
	Pad = protocol.Pad
	// Sizes has a number for each dynamic dimension of a column.
	Sizes = protocol.Sizes
	// Value is the text of one element, such as "-100".
	Value = protocol.Value
	// Resume is a point in an epoch. It can be saved as JSON.
	Resume = protocol.Resume
	// Description tells what a dataset holds.
	Description = protocol.Description
	// Removal tells what became of a dataset that lost a name or a pin.
	Removal = protocol.Removal
	// Collection tells what GC did, or would do.
	Collection = protocol.Collection
	// Verification tells how much Verify has checked, and what it found.
	Verification = protocol.Verification
	// Job is a conversion that a server runs, or ran.
	Job = protocol.Job
	// Progress says how far a stage of a job or a call has come.
	Progress = protocol.Progress
	// Version identifies a build of flightsrv.
	Version = protocol.Version
	// JobQuery picks jobs. The zero value picks the newest 20.
	JobQuery = protocol.JobQuery
	// Reading says how a source becomes columns.
	Reading = protocol.Reading
	// Strings is a list of strings.
	Strings = protocol.Strings
	// Shape holds sizes, or Dynamic.
	Shape = protocol.Shape
)

// Dynamic marks a dimension on which rows differ.
const Dynamic = protocol.Dynamic

// The values of a Request's Remainder, which protocol.Remainder explains.
const (
	Repeat = protocol.Repeat
	Drop   = protocol.Drop
	Mask   = protocol.Mask
	Exact  = protocol.Exact
	Spread = protocol.Spread
)
