package protocol

// FailureHeader asks for a failed call's status message to be a Failure as JSON. Its value is "true".
const FailureHeader = "flightsrv-json-errors"

// NoWaitHeader asks for a call to fail at once in an outage of the server's store or disk, because the client will
// repeat it. Its value is "true".
const NoWaitHeader = "flightsrv-no-wait"

// Failure is an error as data.
type Failure struct {
	Code   string `json:"code"`            // the name of its gRPC code, such as "ResourceExhausted"
	Reason string `json:"reason,omitzero"` // a finer class, such as "disk_full" or "busy"
	Option string `json:"option,omitzero"` // the first key of the request that Text mentions
	Retry  bool   `json:"retry"`           // the same call may succeed later, or on another replica
	Text   Text   `json:"text"`            // the cause and the remedy
}
