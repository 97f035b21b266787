package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// Save implements [storage.Store].
func (b *Bucket) Save(ctx context.Context, name string, data []byte) error {
	return b.put(ctx, name, data, false)
}

// Touch implements [storage.Store].
func (b *Bucket) Touch(ctx context.Context, name string) error {
	return b.write(ctx, name, func(s Service, key string) error {
		if toucher, ok := s.(Toucher); ok {
			return toucher.Touch(ctx, key)
		}
		return s.Put(ctx, key, nil, false)
	})
}

// Create writes on a condition. Some S3 stores ignore that and others refuse it, so it also checks
// before and after. On those, racing writers may both succeed, and the last one's object stays.
func (b *Bucket) Create(ctx context.Context, name string, data []byte) error {
	if _, err := b.Stat(ctx, name); err == nil {
		return fs.ErrExist
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for range Attempts {
		err := b.put(ctx, name, data, true)
		if Status(err) == http.StatusNotImplemented {
			err = b.Save(ctx, name, data)
		}
		if err != nil && Status(err) != http.StatusPreconditionFailed { // a retry also gets that, if the first answer was lost
			return err
		}
		found, loadErr := b.Load(ctx, name)
		if loadErr == nil && !bytes.Equal(found, data) {
			return fs.ErrExist
		} else if err == nil || !errors.Is(loadErr, fs.ErrNotExist) {
			return IgnoreMissing(loadErr)
		}
		// The object that was in the way has been deleted since.
	}
	return fs.ErrExist
}

func (b *Bucket) put(ctx context.Context, name string, data []byte, ifAbsent bool) error {
	return b.write(ctx, name, func(s Service, key string) error { return s.Put(ctx, key, data, ifAbsent) })
}

func (b *Bucket) write(ctx context.Context, name string, request func(s Service, key string) error) error {
	return b.do(ctx, name, false, func(s Service, key string) error {
		err := request(s, key)
		if Status(err) == http.StatusNotFound {
			return ErrNoBucket
		}
		return err
	})
}

// ErrUploadDropped is for an upload that the store has forgotten, as one may when it restarts.
var ErrUploadDropped = fault.Outage.Errorf("the store dropped the upload before it was complete; try again")

// Upload implements [storage.Store].
func (b *Bucket) Upload(ctx context.Context, path, name, sha256 string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	for range Attempts {
		err = b.write(ctx, name, func(s Service, key string) error {
			return s.Upload(ctx, key, io.NewSectionReader(f, 0, info.Size()), sha256)
		})
		if !errors.Is(err, ErrUploadDropped) {
			break
		}
	}
	if err != nil {
		return err
	}
	return os.Remove(path)
}

// AbortUploads implements [storage.Store].
func (b *Bucket) AbortUploads(ctx context.Context, name string) error {
	return IgnoreMissing(b.do(ctx, name, false, func(s Service, key string) error { return s.AbortUploads(ctx, key) }))
}

// Remove deletes one object per request, since stores disagree on batches.
func (b *Bucket) Remove(ctx context.Context, names ...string) error {
	return parallel.Requests(ctx, len(names), func(ctx context.Context, i int) error {
		return IgnoreMissing(b.do(ctx, names[i], false, func(s Service, key string) error { return s.Delete(ctx, key) }))
	})
}

// RemoveNoSync is Remove.
func (b *Bucket) RemoveNoSync(ctx context.Context, names ...string) error {
	return b.Remove(ctx, names...)
}
