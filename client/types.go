package client

import "github.com/flightsrv/flightsrv/protocol"

// The types that a caller fills in, and those that a method gives. Package protocol describes them, and
// also has the parts of results, such as Column, and their constants, such as Running.
//
//nolint:revive // their comments are in package protocol
type (
	Request      = protocol.Request
	Batches      = protocol.Batches
	Remainder    = protocol.Remainder
	NGram        = protocol.NGram
	Split        = protocol.Split
	Source       = protocol.Source
	Pack         = protocol.Pack
	Fillers      = protocol.Fillers
	MaxTokens    = protocol.MaxTokens
	Transform    = protocol.Transform
	Encodings    = protocol.Encodings
	Encoding     = protocol.Encoding
	ClassSource  = protocol.ClassSource
	Pad          = protocol.Pad
	Concat       = protocol.Concat
	Jagged       = protocol.Jagged
	Sizes        = protocol.Sizes
	Side         = protocol.Side
	Value        = protocol.Value
	Resume       = protocol.Resume
	Description  = protocol.Description
	Removal      = protocol.Removal
	Collection   = protocol.Collection
	Verification = protocol.Verification
	Job          = protocol.Job
	Progress     = protocol.Progress
	Version      = protocol.Version
	JobQuery     = protocol.JobQuery
	Reading      = protocol.Reading
	Strings      = protocol.Strings
	Shape        = protocol.Shape
)

// Dynamic marks a dimension on which rows differ.
const Dynamic = protocol.Dynamic

// The values of a Pad's Side.
const (
	Left  = protocol.Left
	Right = protocol.Right
)

// The values of a Request's Remainder, which protocol.Remainder explains.
const (
	Repeat = protocol.Repeat
	Drop   = protocol.Drop
	Mask   = protocol.Mask
	Exact  = protocol.Exact
	Spread = protocol.Spread
)
