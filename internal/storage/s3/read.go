package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// Stat sets SHA256 from the metadata, since S3 protects an object's bytes and a rewrite replaces its metadata.
func (s *store) Stat(ctx context.Context, name string) (storage.Entry, error) {
	out, err := call(ctx, s, name, (*s3.Client).HeadObject, &s3.HeadObjectInput{Bucket: &s.bucket, Key: s.key(name)})
	if err != nil {
		return storage.Entry{}, s.missingIfUnlisted(ctx, name, err)
	}
	return storage.Entry{Name: name, Size: aws.ToInt64(out.ContentLength), Modified: aws.ToTime(out.LastModified),
		Version: aws.ToString(out.ETag), SHA256: out.Metadata[hashKey]}, nil
}

func (s *store) Load(ctx context.Context, name string) ([]byte, error) {
	for attempt := 1; ; attempt++ {
		out, err := call(ctx, s, name, (*s3.Client).GetObject, &s3.GetObjectInput{Bucket: &s.bucket, Key: s.key(name)})
		if err != nil {
			return nil, s.missingIfUnlisted(ctx, name, err)
		}
		data, err := io.ReadAll(out.Body)
		_ = out.Body.Close()
		if err == nil || attempt == attempts {
			return data, s.classify(ctx, name, err)
		}
	}
}

func (s *store) Open(ctx context.Context, file storage.Entry, offset, length int64) (io.ReadCloser, error) {
	return &rangeReader{ctx: ctx, store: s, file: file, offset: offset, end: offset + length}, nil
}

// rangeReader streams a range with one request, and resumes a transfer that breaks off. The transfer
// manager would add a HEAD request, buffer the range, and accept an answer that ignores the range.
type rangeReader struct {
	ctx         context.Context
	store       *store
	file        storage.Entry
	offset, end int64
	body        io.ReadCloser
}

func (r *rangeReader) Read(p []byte) (int, error) {
	if r.offset == r.end {
		return 0, io.EOF
	}
	for attempt := 1; ; attempt++ {
		if r.body == nil {
			if err := r.request(); err != nil {
				return 0, err
			}
		}
		n, err := r.body.Read(p[:min(int64(len(p)), r.end-r.offset)])
		r.offset += int64(n)
		if err != nil {
			_ = r.Close()
		}
		if n > 0 || err == nil {
			return n, nil
		} else if attempt == attempts {
			return 0, r.store.classify(r.ctx, r.file.Name, err)
		}
	}
}

func (r *rangeReader) request() error {
	s, file := r.store, r.file
	in := &s3.GetObjectInput{Bucket: &s.bucket, Key: s.key(file.Name), Range: new(fmt.Sprintf("bytes=%d-%d", r.offset, r.end-1))}
	if file.Version != "" {
		in.IfMatch = &file.Version
	}
	out, err := call(r.ctx, s, file.Name, (*s3.Client).GetObject, in)
	if errors.Is(err, errPrecondition) {
		return storage.ErrChanged
	} else if err != nil {
		return s.missingIfUnlisted(r.ctx, file.Name, err)
	}
	switch given := aws.ToString(out.ContentRange); {
	case file.Version != "" && out.ETag != nil && bareTag(*out.ETag) != bareTag(file.Version): // the store ignores If-Match
		err = storage.ErrChanged
	case given == fmt.Sprintf("bytes %d-%d/%d", r.offset, r.end-1, file.Size):
	case given == "" && r.offset == 0 && aws.ToInt64(out.ContentLength) == file.Size: // the whole object
	case given == "" && (out.ContentLength == nil || *out.ContentLength > 0): // an empty object has no ranges
		err = fault.Outage.Errorf("%s: the store does not serve ranges of bytes", s.location(file.Name))
	default:
		err = fmt.Errorf("%s: %w", s.location(file.Name), storage.ErrWrongSize)
	}
	r.body = out.Body
	if err != nil {
		_ = r.Close()
	}
	return err
}

// bareTag strips the quotes and the weak prefix, on which listings, headers and proxies disagree.
func bareTag(etag string) string { return strings.Trim(strings.TrimPrefix(etag, "W/"), `"`) }

func (r *rangeReader) Close() (err error) {
	if r.body != nil {
		err, r.body = r.body.Close(), nil
	}
	return err
}
