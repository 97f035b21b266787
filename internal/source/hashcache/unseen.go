package hashcache

import (
	"context"
	"fmt"
	"time"

	"github.com/flightsrv/flightsrv/internal/index"
	"github.com/flightsrv/flightsrv/internal/source"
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
	keys, isSeen := []string{key, sizeKey(f.Size)}, false
	x.Find(len(keys), func(i int) string { return keys[i] }, func(int, []byte) { isSeen = true })
	return file, err == nil && file.stable && !isSeen && flush(f.Path)
}

// WithDigest hashes a File from Unseen.
func (f File) WithDigest(ctx context.Context, path string) (_ File, err error) {
	f.Digest, err = hashFile(ctx, path, nil)
	return f, err
}
