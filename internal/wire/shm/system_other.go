//go:build !linux

package shm

import (
	"errors"
	"os"
)

var errSystem = errors.New("it needs Linux")

type socket int

func dialOwn(string) (socket, error)             { return 0, errSystem }
func (socket) send([]byte, *os.File) error       { return errSystem }
func (socket) receive([]byte, bool) (int, error) { return 0, errSystem }
func (socket) interrupt()                        {}
func (socket) close()                            {}
func newMemory(int) (*os.File, []byte, error)    { return nil, nil, errSystem }
func unmap([]byte)                               {}
