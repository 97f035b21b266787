// Package memolog is a map whose values lie in a scratch file, in the order in which they were added.
package memolog

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"
)

const (
	headerSize = 22       // a key, a day and a length, which are little-endian
	maxValue   = 64 << 20 // so that damage cannot ask for more memory
)

// Key is a hash, so a log tells nothing of the URLs that it is about.
type Key [16]byte

// KeyOf hashes a key.
func KeyOf(key string) Key {
	sum := sha256.Sum256([]byte(key))
	return Key(sum[:])
}

// short is what stays in memory. If two keys share it, the earlier is lost.
func (k Key) short() uint64 { return binary.LittleEndian.Uint64(k[:]) }

// Record is one entry.
type Record struct {
	Key   Key
	Day   uint16 // since 1970, on which it was added
	Value []byte
}

func (r Record) writeTo(w io.Writer) error {
	header := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint16(r.Key[:], r.Day), uint32(len(r.Value)))
	_, headerErr := w.Write(header)
	_, err := w.Write(r.Value)
	return errors.Join(headerErr, err)
}

func readRecord(from io.Reader) (r Record, _ error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return r, err
	}
	size := binary.LittleEndian.Uint32(header[18:])
	if size > maxValue {
		return r, errors.New("a record is too long")
	}
	r = Record{Key(header[:]), binary.LittleEndian.Uint16(header[16:]), make([]byte, size)}
	if _, err := io.ReadFull(from, r.Value); err != nil {
		return r, io.ErrUnexpectedEOF
	}
	return r, nil
}

// Log takes about 30 bytes of memory for each key. After an error of its file, it finds nothing.
type Log struct {
	file    *os.File
	writer  *bufio.Writer
	size    int64
	offsets map[uint64]int64 // of the latest record of each key
}

// New returns an empty Log in dir, or else in the system's temporary folder. Its file has no name, so a crash leaves nothing.
func New(dir string) (*Log, error) {
	f, err := os.CreateTemp(dir, "memo")
	if err != nil {
		if f, err = os.CreateTemp("", "flightsrv-memo"); err != nil {
			return nil, err
		}
	}
	_ = os.Remove(f.Name())
	return &Log{file: f, writer: bufio.NewWriterSize(f, 64<<10), offsets: make(map[uint64]int64)}, nil
}

// Close frees the file.
func (l *Log) Close() { _ = l.file.Close() }

// Size returns the offset that the next record gets.
func (l *Log) Size() int64 { return l.size }

// Add replaces any record of the same key.
func (l *Log) Add(r Record) {
	if len(r.Value) <= maxValue && r.writeTo(l.writer) == nil {
		l.offsets[r.Key.short()] = l.size
		l.size += int64(headerSize + len(r.Value))
	}
}

// Get returns a record and its offset.
func (l *Log) Get(key Key) (r Record, offset int64, found bool) {
	offset, found = l.offsets[key.short()]
	if !found || l.writer.Flush() != nil {
		return r, 0, false
	}
	r, err := readRecord(io.NewSectionReader(l.file, offset, l.size-offset))
	return r, offset, err == nil && r.Key == key
}

// Import adds the records that Export wrote. Their checksum comes last, so after an error the Log must not be used.
func (l *Log) Import(from io.Reader) error {
	plain, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(1<<20))
	if err != nil {
		return err
	}
	defer plain.Close()
	for {
		r, err := readRecord(plain)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		l.Add(r)
	}
}

// Export compresses the records from an offset on, except those that were replaced or are older than firstDay.
func (l *Log) Export(to io.Writer, offset int64, firstDay uint16) error {
	packed, err := zstd.NewWriter(to, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err = errors.Join(err, l.writer.Flush()); err != nil {
		return err
	}
	for from := bufio.NewReader(io.NewSectionReader(l.file, offset, l.size-offset)); offset < l.size; {
		r, err := readRecord(from)
		if err == nil && l.offsets[r.Key.short()] == offset && r.Day >= firstDay {
			err = r.writeTo(packed)
		}
		if err != nil {
			return err
		}
		offset += int64(headerSize + len(r.Value))
	}
	return packed.Close()
}
