// Package outage lets work wait for a store, a credential service or a disk that is expected to come back.
//
// The code that meets a failure marks it as [Temporary], and runs its attempts under [Retry]. Whether that waits is up
// to the caller, who puts a [Patience] in the context. Without one, the error is returned at once.
package outage

import (
	"errors"
	"time"
)

// DefaultWait is how long servers and clients wait for an outage to end.
const DefaultWait = 30 * time.Minute

// What an outage may be of.
const (
	Store       = "store"
	Credentials = "credentials"
	Disk        = "disk"
)

// Outage is a failure that has not ended yet.
type Outage struct {
	Kind    string // one of the constants above
	Awaited string // completes "waiting for", as in "the store of s3://bucket"
	Since   time.Time
	Err     error // the latest
}

type temporary struct {
	error
	awaited string
}

func (t temporary) Unwrap() error { return t.error }

// Temporary marks an error that is worth waiting out. It adds nothing to the message.
func Temporary(awaited string, err error) error { return temporary{err, awaited} }

// IsTemporary reports whether an error is worth waiting out. One that Retry has given up on is not.
func IsTemporary(err error) bool {
	_, ok := errors.AsType[temporary](err)
	return ok
}
