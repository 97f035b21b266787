//go:build !linux

package shm

import (
	"errors"
	"os"
	"time"
)

var errNotLinux = errors.New("it needs Linux")

type socket int

func dialSameUser(string) (socket, error)                  { return 0, errNotLinux }
func (socket) send([]byte, *os.File) error                 { return errNotLinux }
func (socket) receive([]byte, bool) (int, error)           { return 0, errNotLinux }
func (socket) interrupt()                                  {}
func (socket) close()                                      {}
func (*allocator) newMemory(int) (*os.File, []byte, error) { return nil, nil, errNotLinux }
func unmap([]byte)                                         {}
func nap(time.Duration)                                    {}
