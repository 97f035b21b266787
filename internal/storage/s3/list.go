package s3

import (
	"context"
	"errors"
	"net/url"
	"path"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// List returns all objects whose keys start with the prefix. If shallow, it leaves out those with a
// slash after it. It never returns a part of the list.
func (c *Client) List(ctx context.Context, prefix Location, shallow bool) ([]Object, error) {
	all, err := c.list(ctx, prefix, shallow)
	return all.objects, err
}

// Folders returns the names of the folders directly under a prefix that ends with a slash.
func (c *Client) Folders(ctx context.Context, prefix Location) ([]string, error) {
	all, err := c.list(ctx, prefix, true)
	return all.folders, err
}

type listing struct {
	objects []Object
	folders []string
}

func (c *Client) list(ctx context.Context, prefix Location, shallow bool) (all listing, _ error) {
	var in s3.ListObjectsV2Input
	if shallow {
		in.Delimiter = new("/")
	}
	for {
		page, next, err := c.page(ctx, prefix, in)
		if err != nil {
			return listing{}, err
		}
		if all = (listing{append(all.objects, page.objects...), append(all.folders, page.folders...)}); next == "" {
			return all, nil
		}
		in.ContinuationToken = &next
	}
}

// page returns one page of a listing, which may be empty, and the token of the next if there is one.
func (c *Client) page(ctx context.Context, prefix Location, in s3.ListObjectsV2Input) (page listing, next string, _ error) {
	in.Bucket, in.Prefix, in.EncodingType = &prefix.Bucket, &prefix.Key, types.EncodingTypeUrl // XML cannot hold every key
	out, err := call(ctx, c, prefix, (*s3.Client).ListObjectsV2, func() *s3.ListObjectsV2Input { return new(in) })
	switch {
	case err != nil:
		return page, "", err
	case out.IsTruncated == nil: // the SDK takes an empty body, or a proxy's page, for an empty list
		return page, "", fault.Outage.Errorf("%s: the store's answer is not a listing; check the endpoint, and any proxy before it", prefix)
	case *out.IsTruncated:
		if next = aws.ToString(out.NextContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
			return page, "", fault.Outage.Errorf("%s: the store cut a listing short, and gave no way to go on", prefix)
		}
	}
	decode := func(key *string) string {
		if decoded, err := url.QueryUnescape(aws.ToString(key)); err == nil && out.EncodingType == types.EncodingTypeUrl {
			return decoded
		}
		return aws.ToString(key)
	}
	for _, folder := range out.CommonPrefixes {
		page.folders = append(page.folders, path.Base(decode(folder.Prefix)))
	}
	for _, o := range out.Contents {
		page.objects = append(page.objects, Object{Location: Location{prefix.Bucket, decode(o.Key)},
			Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified), ETag: aws.ToString(o.ETag)})
	}
	return page, next, nil
}

// missingIfUnlisted takes the error of a read. A store may refuse to say that an object is missing to
// one who may list only some prefixes, so a listing is asked, in which the key would come first.
func (c *Client) missingIfUnlisted(ctx context.Context, at Location, err error) error {
	if !errors.Is(err, errRefused) {
		return err
	}
	page, next, listErr := c.page(ctx, at, s3.ListObjectsV2Input{MaxKeys: new(int32(1))})
	if first := page.objects; listErr != nil || (len(first) == 0 && next != "") || (len(first) > 0 && first[0].Key == at.Key) {
		return err
	}
	return missing(at)
}
