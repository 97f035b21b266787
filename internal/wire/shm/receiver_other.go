//go:build !linux

package shm

func listen(string) (socket, error)                             { return 0, errNotLinux }
func (socket) acceptSameUser() (socket, bool, error)            { return 0, false, errNotLinux }
func (socket) receiveSegment([]byte, bool) (int, []byte, error) { return 0, nil, errNotLinux }
func isClosed(error) bool                                       { return false }
