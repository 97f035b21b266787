package chunk

import (
	"bytes"
	"io"
	"os"
	"slices"
)

// LongRecord is how much of a record is read into memory before it is known to end within its limit.
const LongRecord = 4 << 20

// Watcher is given a record and what follows it, piece by piece. It reports whether the record may end in that piece.
// A wrong yes only costs memory, but it must never miss an end.
type Watcher func(piece []byte) bool

// WatchLines returns a Watcher of the next line end.
func WatchLines(crIsText bool) Watcher {
	return func(piece []byte) bool {
		return bytes.IndexByte(piece, '\n') >= 0 || (!crIsText && bytes.IndexByte(piece, '\r') >= 0)
	}
}

// Ahead is a reader that can look far ahead. What it has seen waits in a temporary file, which has no name.
type Ahead struct {
	from          io.Reader
	file          *os.File
	read, written int64  // offsets in file
	unwritten     []byte // follows those bytes, if the file took no more
	err           error  // of from; it follows all of them
}

// LookAhead makes a reader an Ahead, unless it is one.
func LookAhead(from *io.Reader) *Ahead {
	ahead, ok := (*from).(*Ahead)
	if !ok {
		ahead = &Ahead{from: *from}
		*from = ahead
	}
	return ahead
}

func (a *Ahead) Read(p []byte) (n int, err error) {
	switch {
	case a.read < a.written:
		n, err = a.file.ReadAt(p[:min(int64(len(p)), a.written-a.read)], a.read)
		if a.read += int64(n); a.read == a.written {
			a.closeFile()
		}
	case len(a.unwritten) > 0:
		n = copy(p, a.unwritten)
		a.unwritten = a.unwritten[n:]
	case a.err != nil:
		err = a.err
	default:
		n, err = a.from.Read(p)
	}
	return n, err
}

func (a *Ahead) closeFile() {
	if a.file != nil {
		_ = a.file.Close()
	}
	a.file, a.read, a.written = nil, 0, 0
}

// Runs reports whether the next limit bytes are there, and the record goes on through all of them. If so, the stream
// cannot be read any more. It returns false if there is no room for the temporary file.
func (a *Ahead) Runs(mayEnd Watcher, limit int64) bool {
	piece := make([]byte, Size)
	for at := a.read; at < a.read+limit; {
		n := min(int64(len(piece)), a.read+limit-at)
		if at < a.written {
			n = min(n, a.written-at)
			if _, err := a.file.ReadAt(piece[:n], at); err != nil {
				return false
			}
		} else if !a.extend(piece[:n]) {
			return false
		}
		if at += n; mayEnd(piece[:n]) {
			return false
		}
	}
	a.closeFile()
	a.err = ErrLongRecord
	return true
}

// extend fills piece from the stream, and adds it to the file. It reports whether all of it is there.
func (a *Ahead) extend(piece []byte) bool {
	if a.err != nil || len(a.unwritten) > 0 {
		return false
	}
	if a.file == nil {
		var err error
		if a.file, err = os.CreateTemp("", "flightsrv-record"); err != nil {
			return false
		}
		_ = os.Remove(a.file.Name())
	}
	n := 0
	for n < len(piece) && a.err == nil { // io.ReadFull would hide a decoder's unexpected EOF
		var more int
		more, a.err = a.from.Read(piece[n:])
		n += more
	}
	if _, err := a.file.WriteAt(piece[:n], a.written); err != nil {
		a.unwritten = piece[:n]
		return false
	}
	a.written += int64(n)
	return a.err == nil
}

// ReadAtMost reads all of a stream. It fails with ErrLongRecord if that has over limit bytes, and takes little memory for that.
func ReadAtMost(from io.Reader, limit int64) ([]byte, error) {
	ahead := LookAhead(&from)
	defer ahead.closeFile()
	const enough = 8 * LongRecord // so that few files pass through the disk
	data, err := io.ReadAll(io.LimitReader(ahead, enough))
	if err != nil || len(data) < enough {
		return data, err
	} else if ahead.Runs(func([]byte) bool { return false }, limit+1-enough) {
		return nil, ErrLongRecord
	}
	all := bytes.NewBuffer(slices.Grow(data, int(ahead.written)+bytes.MinRead))
	if _, err = all.ReadFrom(io.LimitReader(ahead, limit+1-enough)); err == nil && int64(all.Len()) > limit {
		return nil, ErrLongRecord
	}
	return all.Bytes(), err
}
