package discover

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
)

// Hash returns the SHA-256 of a file, in hex. It tells progress, if not nil, of each run of bytes.
func Hash(ctx context.Context, path string, progress func(bytes int64)) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return HashStream(ctx, f, progress)
}

// HashStream is Hash, of all that r gives.
func HashStream(ctx context.Context, r io.Reader, progress func(bytes int64)) (string, error) {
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
