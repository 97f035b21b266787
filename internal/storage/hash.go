package storage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"sync"
)

const chunkBytes, hashBufferBytes = 8 << 20, 32 << 10

// A source may have millions of small files.
var hashBuffers = sync.Pool{New: func() any { return new([hashBufferBytes]byte) }}

// Hash returns the SHA-256 of all that r gives, in hex. If progress is not nil, it is called with
// the size of each chunk.
func Hash(ctx context.Context, r io.Reader, progress func(bytes int64)) (string, error) {
	digest, buffer := sha256.New(), hashBuffers.Get().(*[hashBufferBytes]byte)
	defer hashBuffers.Put(buffer)
	for ctx.Err() == nil {
		n, err := io.CopyBuffer(digest, io.LimitReader(r, chunkBytes), buffer[:])
		if progress != nil {
			progress(n)
		}
		if err != nil {
			return "", err
		} else if n < chunkBytes {
			return hex.EncodeToString(digest.Sum(nil)), nil
		}
	}
	return "", ctx.Err()
}

// HashFile is Hash for a local file.
func HashFile(ctx context.Context, path string, progress func(bytes int64)) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return Hash(ctx, f, progress)
}
