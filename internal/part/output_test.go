package part

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestOutputIsAlignedAndHashed(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	for _, size := range []int{1, writeBytes, 5*writeBytes + 1} {
		want := make([]byte, size)
		_, _ = source.Read(want)
		var got bytes.Buffer
		o := newOutput(writerFunc(func(buffer []byte) (int, error) {
			if got.Len()%writeBytes != 0 {
				t.Errorf("a write starts at byte %d", got.Len())
			}
			return got.Write(buffer)
		}))
		for rest := want; len(rest) > 0; {
			n := min(len(rest), rand.New(source).IntN(3*writeBytes))
			o.write(rest[:n])
			rest = rest[n:]
		}
		if sum, err := o.finish(); err != nil || !bytes.Equal(got.Bytes(), want) || sum != fmt.Sprintf("%x", sha256.Sum256(want)) {
			t.Errorf("%d bytes became %d, with the hash %s: %v", size, got.Len(), sum, err)
		}
	}
}

func TestOutputKeepsItsFirstError(t *testing.T) {
	failure := io.ErrShortWrite
	o := newOutput(writerFunc(func([]byte) (_ int, err error) {
		err, failure = failure, nil
		return 0, err
	}))
	o.write(make([]byte, 3*writeBytes+1))
	if _, err := o.finish(); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("got %v", err)
	}
}

func TestOutputHashesAndFillsWhileTheDiskIsBusy(t *testing.T) {
	disk := make(chan struct{})
	o := newOutput(writerFunc(func(buffer []byte) (int, error) {
		<-disk
		return len(buffer), nil
	}))
	want := make([]byte, 3*writeBytes-1)
	o.write(want)
	<-o.last.hashed
	close(disk)
	if sum, err := o.finish(); err != nil || sum != fmt.Sprintf("%x", sha256.Sum256(want)) {
		t.Errorf("got %s, %v", sum, err)
	}
}
