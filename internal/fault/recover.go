package fault

import (
	"fmt"
	"runtime/debug"
)

// Guard runs fn, which parses untrusted bytes that may be mapped from a file.
// A panic or a memory fault becomes an error of this kind.
func (k Kind) Guard(fn func() error) error {
	return catch(fn, func(p any) error { return k.Errorf("the data is malformed or cut short (%v)", p) })
}

// Recover runs fn, which may read a mapped part. A memory fault means that the part's file has
// shrunk. Any other panic is a bug, and fails only this call.
func Recover(fn func() error) error {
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
