// Package fault sorts errors into the few kinds that callers act on.
package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"syscall"
)

// Kind classifies an error. Test for one with errors.Is.
type Kind string

// The kinds. An error of no kind is the server's own trouble.
const (
	Invalid  Kind = "invalid input"
	NotFound Kind = "not found"
	Unknown  Kind = "caller is not known"
	Denied   Kind = "not permitted"
	Taken    Kind = "name is taken"
	Changed  Kind = "name would move to unexpected data"
	TooLarge Kind = "does not fit in its budget"
	Full     Kind = "no room is left"
	Outage   Kind = "the store fails"
	TooNew   Kind = "written by a newer release"
	Damaged  Kind = "cache is damaged"
	Canceled Kind = "job was canceled"
	Stopped  Kind = "server stopped"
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

// IsFull reports whether a write failed for want of room.
func IsFull(err error) bool {
	return errors.Is(err, Full) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// IsRefusal reports whether a write failed because it is not allowed.
func IsRefusal(err error) bool {
	return errors.Is(err, Denied) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}

// Guard runs fn, which parses bytes from outside that may be mapped from a file.
// A panic or a memory fault becomes an error of this kind.
func (k Kind) Guard(fn func() error) error {
	return catch(fn, func(p any) error { return k.Errorf("the data is malformed or cut short (%v)", p) })
}

// Contain runs fn, which trusts its input but may read a mapped part. A memory fault means that
// the part has shrunk. Any other panic is a bug, which fails only this call.
func Contain(fn func() error) error {
	return catch(fn, func(p any) error {
		if _, isFault := p.(interface{ Addr() uintptr }); isFault {
			return Damaged.Errorf("a part was cut short while in use")
		}
		return fmt.Errorf("a bug in flightsrv: %v\n%s", p, debug.Stack())
	})
}

func catch(fn func() error, explain func(panicked any) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = explain(p)
		}
	}()
	return fn()
}
