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

// Stat fails with fs.ErrNotExist if there is no such object.
func (c *Client) Stat(ctx context.Context, at Location) (Object, error) {
	out, err := call(ctx, c, at, (*s3.Client).HeadObject, func() *s3.HeadObjectInput {
		return &s3.HeadObjectInput{Bucket: &at.Bucket, Key: &at.Key}
	})
	if err != nil {
		return Object{}, c.missingIfUnlisted(ctx, at, err)
	}
	return Object{at, aws.ToInt64(out.ContentLength), aws.ToTime(out.LastModified), aws.ToString(out.ETag), out.Metadata[digestKey]}, nil
}

// Load returns the contents of a small object.
func (c *Client) Load(ctx context.Context, at Location) ([]byte, error) {
	for attempt := 1; ; attempt++ {
		out, err := call(ctx, c, at, (*s3.Client).GetObject, func() *s3.GetObjectInput {
			return &s3.GetObjectInput{Bucket: &at.Bucket, Key: &at.Key}
		})
		if err != nil {
			return nil, c.missingIfUnlisted(ctx, at, err)
		}
		data, err := io.ReadAll(out.Body)
		_ = out.Body.Close()
		if err == nil || attempt == attempts {
			return data, explain(ctx, at, err)
		}
	}
}

// Open reads length bytes of an object, from offset on. A transfer that breaks off goes on where it
// was. A read fails with ErrWrongSize if the object's size is not o's, and with files.ErrChanged if its
// ETag is not. An empty ETag stands for any.
func (c *Client) Open(ctx context.Context, o Object, offset, length int64) io.ReadCloser {
	return &rangeReader{ctx: ctx, client: c, object: o, offset: offset, end: offset + length}
}

type rangeReader struct {
	ctx         context.Context
	client      *Client
	object      Object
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
			return 0, explain(r.ctx, r.object.Location, err)
		}
	}
}

func (r *rangeReader) request() error {
	o := r.object
	out, err := call(r.ctx, r.client, o.Location, (*s3.Client).GetObject, func() *s3.GetObjectInput {
		in := &s3.GetObjectInput{Bucket: &o.Bucket, Key: &o.Key, Range: new(fmt.Sprintf("bytes=%d-%d", r.offset, r.end-1))}
		if o.ETag != "" {
			in.IfMatch = &o.ETag
		}
		return in
	})
	if errors.Is(err, errUnmet) {
		return storage.ErrChanged
	} else if err != nil {
		return r.client.missingIfUnlisted(r.ctx, o.Location, err)
	}
	switch given := aws.ToString(out.ContentRange); {
	case o.ETag != "" && out.ETag != nil && bareTag(*out.ETag) != bareTag(o.ETag): // the store ignores conditions
		err = storage.ErrChanged
	case given == fmt.Sprintf("bytes %d-%d/%d", r.offset, r.end-1, o.Size):
	case given == "" && r.offset == 0 && aws.ToInt64(out.ContentLength) == o.Size: // all of it
	case given == "" && (out.ContentLength == nil || *out.ContentLength > 0): // an empty object has no ranges
		err = fault.Outage.Errorf("%s: the store does not serve ranges of bytes", o.Location)
	default:
		err = fmt.Errorf("%s: %w", o.Location, storage.ErrWrongSize)
	}
	r.body = out.Body
	if err != nil {
		_ = r.Close()
	}
	return err
}

// bareTag drops what listings, headers and proxies disagree on.
func bareTag(etag string) string { return strings.Trim(strings.TrimPrefix(etag, "W/"), `"`) }

func (r *rangeReader) Close() (err error) {
	if r.body != nil {
		err, r.body = r.body.Close(), nil
	}
	return err
}
