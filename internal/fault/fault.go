// Package fault sorts errors into the few kinds that callers act on.
package fault

import (
	"fmt"
	"runtime/debug"
)

// Kind classifies an error. Test for one with errors.Is.
type Kind string

// The kinds. An error of no kind is the server's own trouble, such as a full disk.
const (
	Invalid  Kind = "invalid input"
	NotFound Kind = "not found"
	Denied   Kind = "not permitted"
	Taken    Kind = "name is taken"
	TooLarge Kind = "does not fit in memory"
	TooNew   Kind = "written by a newer release"
	Damaged  Kind = "cache is damaged"
)

func (k Kind) Error() string { return string(k) }

// Errorf formats an error of this kind. The kind adds nothing to the message.
func (k Kind) Errorf(format string, args ...any) error {
	return kindError{k, fmt.Errorf(format, args...)}
}

type kindError struct {
	kind Kind
	err  error
}

func (e kindError) Error() string   { return e.err.Error() }
func (e kindError) Unwrap() []error { return []error{e.kind, e.err} }

// Guard runs fn, which reads bytes that may be malformed or mapped from a file that has shrunk.
// A panic or a memory fault becomes an error of this kind.
func (k Kind) Guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = k.Errorf("the data is malformed or cut short (%v)", p)
		}
	}()
	return fn()
}
