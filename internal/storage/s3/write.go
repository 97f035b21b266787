package s3

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

func (s service) Put(ctx context.Context, key string, data []byte, ifAbsent bool) error {
	return s.do(func(client *s3.Client) error {
		in := &s3.PutObjectInput{Bucket: &s.bucket, Key: &key, Body: bytes.NewReader(data), CacheControl: new(remote.CacheControl)}
		if ifAbsent {
			in.IfNoneMatch = new("*")
		}
		_, err := client.PutObject(ctx, in)
		return err
	})
}

func (s service) Delete(ctx context.Context, key string) error {
	_, err := call(ctx, s, (*s3.Client).DeleteObject, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: &key})
	return err
}

const (
	// The transfer manager buffers the first singleBytes of a file, and one chunk more than it sends at once.
	singleBytes  = 8 << 20 // a smaller file takes one request
	chunkBytes   = 5 << 20 // the least that S3 allows
	chunksAtOnce = (storage.UploadMemory-singleBytes)/chunkBytes - 1
	abortTimeout = 5 * time.Second
)

func (s service) Upload(ctx context.Context, key string, file *io.SectionReader, sha256 string) error {
	var out *transfermanager.UploadObjectOutput
	err := s.do(func(client *s3.Client) (err error) {
		// Given a body that can seek, the manager would send x-amz-mp-object-size, which only recent stores know.
		body := struct{ io.Reader }{io.NewSectionReader(file, 0, file.Size())}
		out, err = transfermanager.New(client, uploadOptions).UploadObject(ctx, &transfermanager.UploadObjectInput{
			Bucket: &s.bucket, Key: &key, Body: body, CacheControl: new(remote.CacheControl), Metadata: map[string]string{remote.HashKey: sha256}})
		return err
	})
	// The outcome is unknown in two cases. If the answer to the completion was lost, its retry finds the
	// upload gone. And the SDK accepts an answer that breaks off after its status 200.
	if remote.Status(err) == http.StatusNotFound || (err == nil && out.ETag == nil) {
		if found, err := s.Head(ctx, key); err != nil || found.Size != file.Size() || found.SHA256 != sha256 {
			return remote.ErrUploadDropped
		}
		return nil
	}
	return err
}

func uploadOptions(o *transfermanager.Options) {
	o.PartSizeBytes, o.MultipartUploadThreshold, o.Concurrency = chunkBytes, singleBytes, chunksAtOnce
	o.FailTimeout = abortTimeout
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
}

// AbortUploads aborts an object's unfinished multipart uploads, which take room but show in no listing.
func (s service) AbortUploads(ctx context.Context, key string) error {
	for more := true; more; {
		page, err := call(ctx, s, (*s3.Client).ListMultipartUploads, &s3.ListMultipartUploadsInput{Bucket: &s.bucket, Prefix: &key})
		if err != nil {
			return err
		}
		more = false
		for _, upload := range page.Uploads {
			if aws.ToString(upload.Key) != key {
				continue
			}
			_, err := call(ctx, s, (*s3.Client).AbortMultipartUpload, &s3.AbortMultipartUploadInput{Bucket: &s.bucket, Key: &key, UploadId: upload.UploadId})
			if err != nil && remote.Status(err) != http.StatusNotFound {
				return err
			}
			more = aws.ToBool(page.IsTruncated)
		}
	}
	return nil
}
