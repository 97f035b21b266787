package main

import (
	"context"
	"os"
	"time"

	"github.com/gofrs/flock"
)

const usersPoll = 200 * time.Millisecond

// watchUsers reports once no process holds the lock on path, or the file is gone. It hands over
// the lock, so that a newcomer waits rather than meet a server that is leaving.
func watchUsers(ctx context.Context, path string, unused chan<- *flock.Flock) {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY)) // by default it would create the file
	if locked, _ := lock.TryLockContext(ctx, usersPoll); locked || ctx.Err() == nil {
		unused <- lock
	}
}
