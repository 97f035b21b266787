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

// The kinds. An error of no kind is the server's own failure.
const (
	Invalid         Kind = "invalid input"
	NotFound        Kind = "not found"
	Unauthenticated Kind = "caller is not known"
	Denied          Kind = "not permitted"
	NameTaken       Kind = "name is taken"
	DataChanged     Kind = "name would move to unexpected data"
	TooLarge        Kind = "does not fit in its budget"
	Busy            Kind = "the server is busy" // other calls hold what this one needs, so it may be retried
	DiskFull        Kind = "no room is left"
	Outage          Kind = "the store fails"
	TooNew          Kind = "written by a newer release"
	Damaged         Kind = "cache is damaged"
	Canceled        Kind = "job was canceled"
	Stopped         Kind = "server stopped"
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
