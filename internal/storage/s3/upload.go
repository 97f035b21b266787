package s3

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
)

const (
	hashKey = "sha256" // in an object's metadata

	// The transfer manager buffers the first singleBytes of a file, and one chunk more than it sends at once.
	singleBytes  = 8 << 20 // a smaller file takes one request
	chunkBytes   = 5 << 20 // the least that S3 allows
	chunksAtOnce = (storage.UploadMemory-singleBytes)/chunkBytes - 1
	abortTimeout = 5 * time.Second
)

func (s *store) Upload(ctx context.Context, path, name, sha256 string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	var out *transfermanager.UploadObjectOutput
	err = s.do(ctx, name, func(client *s3.Client) (err error) {
		// Given a body that can seek, the manager would send x-amz-mp-object-size, which only recent stores know.
		body := struct{ io.Reader }{io.NewSectionReader(f, 0, info.Size())}
		out, err = transfermanager.New(client, uploadOptions).UploadObject(ctx,
			&transfermanager.UploadObjectInput{Bucket: &s.bucket, Key: s.key(name), Body: body, Metadata: map[string]string{hashKey: sha256}})
		return err
	})
	// The outcome is unknown in two cases. If the answer to the completion was lost, its retry finds the
	// upload gone. And the SDK accepts an answer that breaks off after its status 200.
	if errors.Is(err, fs.ErrNotExist) || (err == nil && out.ETag == nil) {
		if found, err := s.Stat(ctx, name); err != nil || found.Size != info.Size() || found.SHA256 != sha256 {
			return fault.Outage.Errorf("%s: the store dropped the upload before it was complete; try again", s.location(name))
		}
	} else if err != nil {
		return err
	}
	return os.Remove(path)
}

func uploadOptions(o *transfermanager.Options) {
	o.PartSizeBytes, o.MultipartUploadThreshold, o.Concurrency = chunkBytes, singleBytes, chunksAtOnce
	o.FailTimeout = abortTimeout
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
}

// AbortUploads aborts an object's unfinished multipart uploads, which take room but show in no listing.
func (s *store) AbortUploads(ctx context.Context, name string) error {
	key := s.key(name)
	for more := true; more; {
		page, err := call(ctx, s, name, (*s3.Client).ListMultipartUploads, &s3.ListMultipartUploadsInput{Bucket: &s.bucket, Prefix: key})
		if err != nil {
			return ignoreMissing(err)
		}
		more = false
		for _, upload := range page.Uploads {
			if aws.ToString(upload.Key) != *key {
				continue
			}
			_, err := call(ctx, s, name, (*s3.Client).AbortMultipartUpload, &s3.AbortMultipartUploadInput{Bucket: &s.bucket, Key: key, UploadId: upload.UploadId})
			if ignoreMissing(err) != nil {
				return err
			}
			more = aws.ToBool(page.IsTruncated)
		}
	}
	return nil
}
