package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Save writes a small object. It replaces what is there.
func (c *Client) Save(ctx context.Context, at Location, data []byte) error {
	return c.put(ctx, at, section(data), s3.PutObjectInput{})
}

// Create writes a small object, or fails with fs.ErrExist. Some stores ignore the condition that
// says so, and others refuse it, so it also looks before and after. There, racing writers may both
// succeed, and the last one's object stays.
func (c *Client) Create(ctx context.Context, at Location, data []byte) error {
	if _, err := c.Stat(ctx, at); err == nil {
		return fs.ErrExist
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for range attempts {
		err := c.put(ctx, at, section(data), s3.PutObjectInput{IfNoneMatch: new("*")})
		if errors.Is(err, errUnsupported) {
			err = c.Save(ctx, at, data)
		}
		if err != nil && !errors.Is(err, errUnmet) { // which a retry also gets, if only the first answer was lost
			return err
		}
		found, loadErr := c.Load(ctx, at)
		if loadErr == nil && !bytes.Equal(found, data) {
			return fs.ErrExist
		} else if err == nil || !errors.Is(loadErr, fs.ErrNotExist) { // or else what was in the way has gone
			return unlessMissing(loadErr)
		}
	}
	return fs.ErrExist
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// prepare returns a body's Content-MD5, and a function that gives the body from its start.
func prepare(body *io.SectionReader) (sum *string, fresh func() io.Reader, _ error) {
	fresh = func() io.Reader { return io.NewSectionReader(body, 0, body.Size()) }
	digest := md5.New()
	_, err := io.Copy(digest, fresh())
	return new(base64.StdEncoding.EncodeToString(digest.Sum(nil))), fresh, err
}

func (c *Client) put(ctx context.Context, at Location, body *io.SectionReader, in s3.PutObjectInput) error {
	sum, fresh, err := prepare(body)
	if err != nil {
		return err
	}
	_, err = call(ctx, c, at, (*s3.Client).PutObject, func() *s3.PutObjectInput {
		in.Bucket, in.Key, in.Body, in.ContentMD5 = &at.Bucket, &at.Key, fresh(), sum
		return new(in)
	})
	return err
}

// Remove deletes an object, which need not exist.
func (c *Client) Remove(ctx context.Context, at Location) error {
	_, err := call(ctx, c, at, (*s3.Client).DeleteObject, func() *s3.DeleteObjectInput {
		return &s3.DeleteObjectInput{Bucket: &at.Bucket, Key: &at.Key}
	})
	return unlessMissing(err)
}
