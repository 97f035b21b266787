package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/files"
)

// ErrOtherSize says that an object is longer or shorter than its reader was told.
var ErrOtherSize = errors.New("it does not have the size that it should")

// Location is an object, or a prefix of some.
type Location struct{ Bucket, Key string }

// Parse takes a URL that files.Locate has returned.
func Parse(objectURL string) Location {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(objectURL, "s3://"), "/")
	return Location{bucket, key}
}

func (l Location) String() string { return strings.TrimSuffix("s3://"+l.Bucket+"/"+l.Key, "/") }

// Child returns the location of name in the folder l.
func (l Location) Child(name string) Location {
	return Location{l.Bucket, strings.TrimPrefix(l.Key+"/"+name, "/")}
}

// Object is one version of an object.
type Object struct {
	Location
	Size     int64
	Modified time.Time
	ETag     string
	SHA256   string // what Upload was told; only Stat gives it
}

// Stat fails with fs.ErrNotExist if there is no such object.
func (c *Client) Stat(ctx context.Context, at Location) (Object, error) {
	out, err := call(ctx, c, at, (*s3.Client).HeadObject, func() *s3.HeadObjectInput {
		return &s3.HeadObjectInput{Bucket: &at.Bucket, Key: &at.Key}
	})
	if err != nil {
		return Object{}, err
	}
	return Object{at, aws.ToInt64(out.ContentLength), aws.ToTime(out.LastModified), aws.ToString(out.ETag), out.Metadata[digestKey]}, nil
}

// List returns all objects whose keys start with the prefix. If shallow, it leaves out those with a
// slash after it. It never returns a part of the list.
func (c *Client) List(ctx context.Context, prefix Location, shallow bool) (objects []Object, _ error) {
	in := s3.ListObjectsV2Input{Bucket: &prefix.Bucket, Prefix: &prefix.Key, EncodingType: types.EncodingTypeUrl} // XML cannot hold every key
	if shallow {
		in.Delimiter = new("/")
	}
	for {
		page, err := call(ctx, c, prefix, (*s3.Client).ListObjectsV2, func() *s3.ListObjectsV2Input { return new(in) })
		if err != nil {
			return nil, err
		}
		for _, o := range page.Contents {
			key := aws.ToString(o.Key)
			if decoded, err := url.QueryUnescape(key); err == nil && page.EncodingType == types.EncodingTypeUrl {
				key = decoded
			}
			objects = append(objects, Object{Location: Location{prefix.Bucket, key},
				Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified), ETag: aws.ToString(o.ETag)})
		}
		next := aws.ToString(page.NextContinuationToken)
		if !aws.ToBool(page.IsTruncated) {
			return objects, nil
		} else if next == "" || next == aws.ToString(in.ContinuationToken) {
			return nil, fault.Outage.Errorf("%s: the store cut a listing short, and gave no way to go on", prefix)
		}
		in.ContinuationToken = &next
	}
}

// Load returns the contents of a small object.
func (c *Client) Load(ctx context.Context, at Location) ([]byte, error) {
	for attempt := 1; ; attempt++ {
		out, err := call(ctx, c, at, (*s3.Client).GetObject, func() *s3.GetObjectInput {
			return &s3.GetObjectInput{Bucket: &at.Bucket, Key: &at.Key}
		})
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(out.Body)
		_ = out.Body.Close()
		if err == nil || attempt == attempts {
			return data, explain(ctx, at, err)
		}
	}
}

// Open reads length bytes of an object, from offset on. A transfer that breaks off goes on where it
// was. A read fails with ErrOtherSize if the object's size is not o's, and with files.ErrChanged if its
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
		return files.ErrChanged
	} else if err != nil {
		return err
	}
	switch given := aws.ToString(out.ContentRange); {
	case given == fmt.Sprintf("bytes %d-%d/%d", r.offset, r.end-1, o.Size):
	case given == "" && r.offset == 0 && aws.ToInt64(out.ContentLength) == o.Size: // all of it
	case given == "":
		err = fault.Outage.Errorf("%s: the store does not serve ranges of bytes", o.Location)
	default:
		err = fmt.Errorf("%s: %w", o.Location, ErrOtherSize)
	}
	r.body = out.Body
	if err != nil {
		_ = r.Close()
	}
	return err
}

func (r *rangeReader) Close() (err error) {
	if r.body != nil {
		err, r.body = r.body.Close(), nil
	}
	return err
}
