// Package storage says what the cache needs of the place that keeps its files.
package storage

import (
	"context"
	"io"
	"time"

	"github.com/flightsrv/flightsrv/internal/storage/s3"
)

// Store keeps files under names of the form "folder/base". It is safe for concurrent use.
//
// A file appears whole or not at all. Every call sees what calls that returned before it did, and
// a write or a removal is durable once it returns, except for Touch and Untouch. A missing file is fs.ErrNotExist.
type Store interface {
	// URL returns the address at which other programs find a file.
	URL(name string) string

	// Load returns a small file's contents.
	Load(ctx context.Context, name string) ([]byte, error)
	// Open reads length bytes of a file, from offset on. It, or a read, fails with ErrOtherSize
	// unless the file holds size bytes.
	Open(ctx context.Context, name string, size, offset, length int64) (io.ReadCloser, error)
	// Stat describes a file.
	Stat(ctx context.Context, name string) (Entry, error)
	// List returns all the files directly in a folder, whose name ends with a slash, or an error.
	List(ctx context.Context, folder string) ([]Entry, error)

	// Save writes a file. It replaces what is there.
	Save(ctx context.Context, name string, data []byte) error
	// Create writes a file, or fails with fs.ErrExist.
	Create(ctx context.Context, name string, data []byte) error
	// Adopt makes a staged file, which is synced and has this hash, the file name. It replaces what is there.
	Adopt(ctx context.Context, staged, name, sha256 string) error
	// Touch sets a file's time to the store's own, and makes it, empty, if it is missing. It needs no room.
	Touch(ctx context.Context, name string) error
	// Untouch is Remove, for files that mean nothing after a power cut.
	Untouch(ctx context.Context, names ...string) error
	// Remove deletes files of one folder. They need not exist.
	Remove(ctx context.Context, names ...string) error
	// Abort drops what an Adopt of name has left, if its process died.
	Abort(ctx context.Context, name string) error
	// Sync makes durable what other processes have done in a folder, and have not yet returned from.
	Sync(ctx context.Context, folder string) error

	// Attend ties a touched file to this process until leave, if the store is able to.
	Attend(name string) (leave func())
	// Attendance tells what has become of the process that attends a file.
	Attendance(name string) Attendance
}

// Entry describes a file.
type Entry struct {
	Name     string
	Size     int64
	Modified time.Time // by the store's clock
	SHA256   string    // from Stat, if the store vouches that the bytes are still those it adopted
}

// Attendance is what a store knows of a process.
type Attendance int

// The answers. Only a file system on the same host gives any but the first.
const (
	Unknown Attendance = iota
	Alive
	Dead
)

// ErrOtherSize says that a file is longer or shorter than its reader was told.
var ErrOtherSize = s3.ErrOtherSize
