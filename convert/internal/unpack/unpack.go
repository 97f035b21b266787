// Package unpack reads a file that may be compressed with gzip or zstd, or packed in a tar.
package unpack

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const maxWindow = 1 << 31 // that of zstd --long=31, which large public dumps use

// Reader gives a file's bytes, decompressed.
type Reader struct {
	Codec  string // empty if the file's bytes are given as they are
	Offset int64  // how many bytes Read has returned

	file    *os.File
	plain   io.Reader
	release func()
}

// Decompress opens a file, and detects the compression from the file's first bytes.
func Decompress(path string) (_ *Reader, err error) {
	r := &Reader{release: func() {}}
	if r.file, err = os.Open(path); err != nil {
		return nil, err
	}
	raw := bufio.NewReaderSize(r.file, 64<<10)
	head, _ := raw.Peek(4) // an error comes up again in Read
	switch r.plain = raw; {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		r.Codec = "gzip"
		r.plain, err = gzip.NewReader(raw)
	case string(head) == "\x28\xb5\x2f\xfd", string(head) == "\x50\x2a\x4d\x18": // pzstd starts with a frame to skip
		var decoder *zstd.Decoder
		decoder, err = zstd.NewReader(raw, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		r.Codec, r.plain, r.release = "zstd", decoder, decoder.Close
	}
	if err != nil {
		return nil, errors.Join(r.explain(err), r.file.Close())
	}
	return r, nil
}

func (r *Reader) Read(p []byte) (int, error) {
	n, err := r.plain.Read(p)
	r.Offset += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.explain(err)
	}
	return n, err
}

// explain does not wrap err, since a caller might take its unexpected EOF for the end of the file.
func (r *Reader) explain(err error) error {
	if _, isSystem := errors.AsType[*fs.PathError](err); isSystem {
		return err
	}
	return fmt.Errorf("its %s data is damaged or truncated (%s); copy or write it again", r.Codec, err.Error())
}

// Consumed returns about how many of the file's own bytes have been read.
func (r *Reader) Consumed() int64 {
	at, _ := r.file.Seek(0, io.SeekCurrent) // it only shows progress
	return at
}

// Close closes the file.
func (r *Reader) Close() error {
	r.release()
	return r.file.Close()
}
