// Package flightdata numbers the fields of Flight's FlightData message, which the server's codec
// writes and the client's reads without protobuf.
package flightdata

// The fields.
const (
	Header   = 2
	Metadata = 3
	Body     = 1000
)
