// Package s3 reads and writes S3 objects, for caches and sources alike.
package s3

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const (
	attempts     = 7
	firstBackoff = 100 * time.Millisecond
	longestStall = 15 * time.Second // on a connection, after which the request is made once more
)

// Client reaches any bucket of one endpoint. It is safe for concurrent use.
type Client struct {
	api     func() (*s3.Client, error)
	regions sync.Map // of the buckets that are not in the configured one
}

// New returns a Client that takes its credentials and region, and its endpoint if that is empty,
// from the SDK's usual places. It looks at none of them before the first request.
func New(endpoint string) *Client {
	return &Client{api: sync.OnceValues(func() (*s3.Client, error) { return connect(endpoint) })}
}

// CheckEndpoint says why an endpoint cannot be used, if it cannot.
func CheckEndpoint(endpoint string) error {
	if u, err := url.Parse(endpoint); err != nil || u.Host == "" || u.User != nil || (u.Scheme != "http" && u.Scheme != "https") {
		return fault.Invalid.Errorf("an S3 endpoint is written http://HOST:PORT or https://HOST")
	}
	return nil
}

func connect(endpoint string) (*s3.Client, error) {
	transport := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		dial := t.DialContext
		t.MaxIdleConnsPerHost, t.IdleConnTimeout = 64, longestStall/2
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, longestStall)
			defer cancel()
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return impatientConn{conn}, nil
		}
	})
	settings, err := config.LoadDefaultConfig(context.Background(), config.WithHTTPClient(transport), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fault.Invalid.Errorf("the AWS settings cannot be loaded: %w", err)
	}
	return s3.NewFromConfig(settings, func(o *s3.Options) {
		if endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.UsePathStyle = o.BaseEndpoint != nil // such a host seldom has a name for each bucket
		// Content-MD5 guards what is written. Many stores refuse the SDK's newer checksums.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
			r.MaxAttempts, r.RateLimiter = attempts, ratelimit.None
			r.Backoff = retry.BackoffDelayerFunc(backoff)
			r.Retryables = append(r.Retryables, retry.IsErrorRetryableFunc(isCutOff),
				retry.RetryableErrorCode{Codes: map[string]struct{}{"ConditionalRequestConflict": {}, "OperationAborted": {}, "BadDigest": {}}})
		})
	}), nil
}

// isCutOff tells of an answer that broke off within its body, which the SDK would not ask for again.
func isCutOff(err error) aws.Ternary {
	if _, ok := errors.AsType[*smithy.DeserializationError](err); ok {
		return aws.TrueTernary
	}
	return aws.UnknownTernary
}

func backoff(attempt int, err error) (time.Duration, error) {
	if silence, ok := errors.AsType[net.Error](err); ok && silence.Timeout() && attempt > 1 {
		return 0, err
	}
	return rand.N(firstBackoff << min(attempt, attempts)), nil
}

// impatientConn fails once nothing has moved either way for longestStall.
type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(longestStall))
	return c.Conn.Read(p)
}

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(longestStall))
	return c.Conn.Write(p)
}

// call makes a request, and makes it again if the answer says that the bucket is in another region.
func call[In, Out any](ctx context.Context, c *Client, at Location, method func(*s3.Client, context.Context, In, ...func(*s3.Options)) (Out, error), in func() In) (out Out, _ error) {
	api, err := c.api()
	if err != nil {
		return out, err
	}
	var region string
	inRegion := func(o *s3.Options) {
		if known, ok := c.regions.Load(at.Bucket); ok {
			o.Region = known.(string)
		}
		region = o.Region
	}
	out, err = method(api, ctx, in(), inRegion)
	if r, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && r.Response != nil {
		if actual := r.Response.Header.Get("X-Amz-Bucket-Region"); actual != "" && actual != region {
			c.regions.Store(at.Bucket, actual)
			out, err = method(api, ctx, in(), inRegion)
		}
	}
	return out, explain(ctx, at, err)
}
