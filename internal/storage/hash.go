package storage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
)

// Hash returns the SHA-256 of all that r gives, in hex. If progress is not nil, it is called with
// the size of each chunk.
func Hash(ctx context.Context, r io.Reader, progress func(bytes int64)) (string, error) {
	digest := sha256.New()
	for ctx.Err() == nil {
		n, err := io.CopyN(digest, r, 8<<20)
		if progress != nil {
			progress(n)
		}
		if errors.Is(err, io.EOF) {
			return hex.EncodeToString(digest.Sum(nil)), nil
		} else if err != nil {
			return "", err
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
