// Package fault builds errors and warnings as data: a kind that callers act on, and a text whose
// remedy each client spells in its own way.
//
// A message never spells a flag, a command or a Python keyword. It takes an [Option], a [Setting] or
// an [Action] as an argument:
//
//	fault.Invalid.Errorf("a quote is never closed; pass %s", fault.Option("quote", "none"))
//
// The command shows that as --quote none, Python as quote='none', and the protocol as "quote": "none".
//
// Give such arguments only to [Errorf], [Kind.Errorf] and [Textf], since package fmt would flatten
// them. Textf builds warnings, and pieces of messages. The resulting error may be wrapped in any way,
// also by fmt.Errorf with %w. To log either, make it an attribute's value, not the log's message.
package fault

import (
	"errors"
	"io/fs"
	"syscall"
)

// Kind classifies an error. Test for one with errors.Is.
type Kind string

// The kinds. Their values are a protocol.Failure's reasons. An error of no kind is the server's own failure.
const (
	Invalid         Kind = "invalid"
	NotFound        Kind = "not_found"
	Unauthenticated Kind = "unauthenticated"
	Denied          Kind = "denied"
	NameTaken       Kind = "name_taken"
	DataChanged     Kind = "data_changed" // a name would move to an empty dataset, or to other types
	TooLarge        Kind = "too_large"    // for a limit or a budget
	Busy            Kind = "busy"         // other calls hold what this one needs
	DiskFull        Kind = "disk_full"
	Outage          Kind = "store_outage"
	TooNew          Kind = "too_new" // written by a newer release
	Damaged         Kind = "damaged"
	Canceled        Kind = "job_canceled"
	Stopped         Kind = "unavailable" // the server stopped, or does not answer
)

func (k Kind) Error() string { return string(k) }

// Errorf formats an error of this kind. The kind adds nothing to the message.
func (k Kind) Errorf(format string, args ...any) error {
	return kindError{k, Errorf(format, args...)}
}

type kindError struct {
	kind Kind
	err  error
}

func (e kindError) Error() string   { return e.err.Error() }
func (e kindError) Unwrap() []error { return []error{e.kind, e.err} }

// IsDiskFull reports whether a write failed because no room is left.
func IsDiskFull(err error) bool {
	return errors.Is(err, DiskFull) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// IsDenied reports whether a write failed because it is not allowed.
func IsDenied(err error) bool {
	return errors.Is(err, Denied) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}
