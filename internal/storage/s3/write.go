package s3

import (
	"bytes"
	"context"
	"errors"
	"io/fs"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

func (s *store) Save(ctx context.Context, name string, data []byte) error {
	return s.put(ctx, name, data, nil)
}

func (s *store) Touch(ctx context.Context, name string) error { return s.Save(ctx, name, nil) }

// Create sends If-None-Match. Some stores ignore that header and others refuse it, so it also checks
// before and after. On those, racing writers may both succeed, and the last one's object stays.
func (s *store) Create(ctx context.Context, name string, data []byte) error {
	if _, err := s.Stat(ctx, name); err == nil {
		return fs.ErrExist
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for range attempts {
		err := s.put(ctx, name, data, new("*"))
		if errors.Is(err, errUnsupported) {
			err = s.Save(ctx, name, data)
		}
		if err != nil && !errors.Is(err, errPrecondition) { // a retry also gets that, if the first answer was lost
			return err
		}
		found, loadErr := s.Load(ctx, name)
		if loadErr == nil && !bytes.Equal(found, data) {
			return fs.ErrExist
		} else if err == nil || !errors.Is(loadErr, fs.ErrNotExist) {
			return ignoreMissing(loadErr)
		}
		// The object that was in the way has been deleted since.
	}
	return fs.ErrExist
}

func (s *store) put(ctx context.Context, name string, data []byte, ifNoneMatch *string) error {
	return s.do(ctx, name, func(client *s3.Client) error {
		_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: &s.bucket, Key: s.key(name), Body: bytes.NewReader(data), IfNoneMatch: ifNoneMatch})
		return err
	})
}

// Remove deletes one object per request, since stores disagree on the checksum that a batch needs.
func (s *store) Remove(ctx context.Context, names ...string) error {
	return parallel.Requests(ctx, len(names), func(ctx context.Context, i int) error {
		_, err := call(ctx, s, names[i], (*s3.Client).DeleteObject, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: s.key(names[i])})
		return ignoreMissing(err)
	})
}

func (s *store) RemoveNoSync(ctx context.Context, names ...string) error {
	return s.Remove(ctx, names...)
}
