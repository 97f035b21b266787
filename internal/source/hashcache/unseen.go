package hashcache

import (
	"context"
	"fmt"
	"time"

	"github.com/flightsrv/flightsrv/internal/index"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// LargeBytes is the least size that the index records. Large files rarely have the same size by chance.
const LargeBytes = 8 << 20

func sizeKey(size int64) string { return fmt.Sprint("hashed size ", size) }

// Unseen returns a File without its Digest, if f is large and no file of its size was hashed before, under any path.
// Such a file may be read while it is hashed, since any write from now on makes Confirm fail.
func Unseen(x *index.Index, f source.File, now time.Time) (_ File, ok bool) {
	if !f.IsLocal() || f.Size < LargeBytes {
		return File{}, false
	}
	file, key, err := stat(f, now)
	return file, err == nil && file.stable && len(x.Get([]string{key, sizeKey(f.Size)})) == 0 && flush(f.Path)
}

// WithDigest hashes a File from Unseen.
func (f File) WithDigest(ctx context.Context) (_ File, err error) {
	f.Digest, err = storage.HashFile(ctx, f.path, nil)
	return f, err
}
