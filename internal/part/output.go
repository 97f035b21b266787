package part

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"sync"
)

// Aligned writes of this size let Linux cache a file in huge pages, which are faster to gather from.
const writeBytes = 2 << 20

// A part of up to this size gets no buffer of writeBytes, which would cost more than the part.
const tinyBytes = 64 << 10

var pieceBuffers = sync.Pool{New: func() any { return new([writeBytes]byte) }}

// output cuts a part into pieces. While one is filled, the two before it are written and hashed on other goroutines.
type output struct {
	dst    io.Writer
	digest hash.Hash
	err    error // the first error, among the pieces that have been waited for

	filling     []byte
	older, last *piece // nil until that many have been sent
}

type piece struct {
	data            []byte
	written, hashed chan struct{}
	err             error // from writing it or an earlier piece
}

// wait returns the piece's buffer, once it is no longer in use.
func (p *piece) wait() ([]byte, error) {
	if p == nil {
		return nil, nil
	}
	<-p.written
	<-p.hashed
	return p.data[:0], p.err
}

func newOutput(dst io.Writer) *output { return &output{dst: dst, digest: sha256.New()} }

func (o *output) write(data []byte) {
	for len(data) > 0 && o.err == nil {
		if len(o.filling)+len(data) > tinyBytes && cap(o.filling) < writeBytes {
			o.filling = append(pieceBuffers.Get().(*[writeBytes]byte)[:0], o.filling...)
		}
		n := min(len(data), writeBytes-len(o.filling))
		if o.filling, data = append(o.filling, data[:n]...), data[n:]; len(o.filling) == writeBytes {
			o.flush()
		}
	}
}

func (o *output) flush() {
	p, previous := &piece{data: o.filling, written: make(chan struct{}), hashed: make(chan struct{})}, o.last
	go func() {
		defer close(p.written)
		if previous != nil {
			<-previous.written
			p.err = previous.err
		}
		if p.err == nil {
			_, p.err = o.dst.Write(p.data)
		}
	}()
	go func() {
		defer close(p.hashed)
		if previous != nil {
			<-previous.hashed
		}
		o.digest.Write(p.data)
	}()
	o.filling, o.err = o.older.wait()
	o.older, o.last = previous, p
}

// finish returns the SHA-256 of all that was written, in hex.
func (o *output) finish() (string, error) {
	if o.err == nil && len(o.filling) > 0 {
		o.flush()
	}
	older, _ := o.older.wait()
	last, err := o.last.wait()
	for _, buffer := range [][]byte{o.filling, older, last} {
		if cap(buffer) == writeBytes {
			pieceBuffers.Put((*[writeBytes]byte)(buffer[:writeBytes]))
		}
	}
	o.filling, o.older, o.last = nil, nil, nil
	return hex.EncodeToString(o.digest.Sum(nil)), err
}
