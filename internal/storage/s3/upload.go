package s3

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

const (
	digestKey = "sha256" // in an object's metadata

	pieceBytes    = 16 << 20
	maxPieces     = 10_000
	piecesAtOnce  = 4
	abortPatience = 5 * time.Second
)

// Upload writes an object of any size, whose hash Stat will give back. It appears whole or not at
// all. The SDK's own uploader would hold the pieces in memory.
func (c *Client) Upload(ctx context.Context, at Location, body io.ReaderAt, size int64, sha256 string) error {
	metadata := map[string]string{digestKey: sha256}
	if size <= pieceBytes {
		return c.put(ctx, at, io.NewSectionReader(body, 0, size), s3.PutObjectInput{Metadata: metadata})
	}
	upload, err := call(ctx, c, at, (*s3.Client).CreateMultipartUpload, func() *s3.CreateMultipartUploadInput {
		return &s3.CreateMultipartUploadInput{Bucket: &at.Bucket, Key: &at.Key, Metadata: metadata}
	})
	if err != nil {
		return err
	}
	if err = c.sendPieces(ctx, at, upload.UploadId, body, size); err == nil {
		return nil
	}
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortPatience)
	defer cancel()
	_ = c.abort(cleanup, at, upload.UploadId) // or else a collection does
	// A retry finds the upload gone if only the answer to its completion was lost.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errUnconfirmed) {
		if o, statErr := c.Stat(ctx, at); statErr == nil && o.Size == size && o.SHA256 == sha256 {
			return nil
		}
		return fault.Outage.Errorf("%s: the store dropped the upload before it was complete; try again", at)
	}
	return err
}

func (c *Client) sendPieces(ctx context.Context, at Location, upload *string, body io.ReaderAt, size int64) error {
	step := max(pieceBytes, size/maxPieces+1)
	pieces := make([]types.CompletedPart, (size+step-1)/step)
	err := parallel.Limit(ctx, piecesAtOnce, len(pieces), func(ctx context.Context, i int) error {
		start, number := int64(i)*step, new(int32(i+1))
		sum, fresh, err := prepare(io.NewSectionReader(body, start, min(step, size-start)))
		if err != nil {
			return err
		}
		sent, err := call(ctx, c, at, (*s3.Client).UploadPart, func() *s3.UploadPartInput {
			return &s3.UploadPartInput{Bucket: &at.Bucket, Key: &at.Key, UploadId: upload, PartNumber: number, Body: fresh(), ContentMD5: sum}
		})
		if err == nil {
			pieces[i] = types.CompletedPart{ETag: sent.ETag, PartNumber: number}
		}
		return err
	})
	if err != nil {
		return err
	}
	done, err := call(ctx, c, at, (*s3.Client).CompleteMultipartUpload, func() *s3.CompleteMultipartUploadInput {
		return &s3.CompleteMultipartUploadInput{Bucket: &at.Bucket, Key: &at.Key, UploadId: upload,
			MultipartUpload: &types.CompletedMultipartUpload{Parts: pieces}}
	})
	if err == nil && done.ETag == nil { // the status 200 comes before the outcome, and the SDK does not insist on that
		return errUnconfirmed
	}
	return err
}

func (c *Client) abort(ctx context.Context, at Location, upload *string) error {
	_, err := call(ctx, c, at, (*s3.Client).AbortMultipartUpload, func() *s3.AbortMultipartUploadInput {
		return &s3.AbortMultipartUploadInput{Bucket: &at.Bucket, Key: &at.Key, UploadId: upload}
	})
	return unlessMissing(err)
}

// Abort drops the unfinished uploads of an object, which take room and which no listing shows.
func (c *Client) Abort(ctx context.Context, at Location) error {
	for more := true; more; {
		page, err := call(ctx, c, at, (*s3.Client).ListMultipartUploads, func() *s3.ListMultipartUploadsInput {
			return &s3.ListMultipartUploadsInput{Bucket: &at.Bucket, Prefix: &at.Key}
		})
		if err != nil {
			return unlessMissing(err)
		}
		more = false
		for _, upload := range page.Uploads {
			if aws.ToString(upload.Key) == at.Key {
				if err := c.abort(ctx, at, upload.UploadId); err != nil {
					return err
				}
				more = aws.ToBool(page.IsTruncated)
			}
		}
	}
	return nil
}
