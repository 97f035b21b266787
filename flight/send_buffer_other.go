//go:build !linux

package flight

import (
	"errors"
	"net"
)

func limitUnsent(*net.TCPConn) error { return errors.ErrUnsupported }
