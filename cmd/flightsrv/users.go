package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/flightsrv/flightsrv/internal/sys/filelock"
)

const usersPoll = 200 * time.Millisecond

// watchUsers reports once no process holds the lock on path, or the file is gone. It hands over
// the lock, or nil, so that a newcomer waits rather than meet a server that is leaving.
func watchUsers(ctx context.Context, path string, deserted chan<- *os.File) {
	for {
		lock, err := filelock.TryExclusive(path)
		if !errors.Is(err, filelock.ErrHeld) {
			deserted <- lock
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(usersPoll):
		}
	}
}
