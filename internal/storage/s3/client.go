package s3

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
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
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const (
	attempts     = 7
	firstBackoff = 100 * time.Millisecond
	stallTimeout = 15 * time.Second // a request that times out is tried once more
)

// clients holds the SDK's clients for one endpoint. They share their connections.
type clients struct {
	configured func() (*s3.Client, error) // for the configured region; it loads the settings at first use
	byBucket   sync.Map                   // for the buckets that are in other regions
}

func newClients(endpoint string) *clients {
	return &clients{configured: sync.OnceValues(func() (*s3.Client, error) { return connect(endpoint) })}
}

func connect(endpoint string) (*s3.Client, error) {
	transport := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		dial := t.DialContext
		t.MaxIdleConnsPerHost, t.IdleConnTimeout = 64, stallTimeout/2
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, stallTimeout)
			defer cancel()
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return timeoutConn{conn}, nil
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
		o.UsePathStyle = o.BaseEndpoint != nil // other stores rarely have a DNS name for each bucket
		// Many stores refuse the SDK's newer checksums, so writes carry Content-MD5 instead.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.APIOptions = append(o.APIOptions, addContentMD5)
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
			r.MaxAttempts, r.RateLimiter = attempts, ratelimit.None
			r.Backoff = retry.BackoffDelayerFunc(backoff)
			r.Retryables = append(r.Retryables, retry.IsErrorRetryableFunc(isCutOff),
				retry.RetryableErrorCode{Codes: map[string]struct{}{"ConditionalRequestConflict": {}, "OperationAborted": {}, "BadDigest": {}}})
		})
	}), nil
}

func addContentMD5(stack *middleware.Stack) error {
	if stack.ID() != "PutObject" && stack.ID() != "UploadPart" {
		return nil
	}
	return smithyhttp.AddContentChecksumMiddleware(stack)
}

// isCutOff makes the SDK retry when an answer breaks off within its body.
func isCutOff(err error) aws.Ternary {
	if _, ok := errors.AsType[*smithy.DeserializationError](err); ok {
		return aws.TrueTernary
	}
	return aws.UnknownTernary
}

func backoff(attempt int, err error) (time.Duration, error) {
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() && attempt > 1 {
		return 0, err
	}
	return rand.N(firstBackoff << min(attempt, attempts)), nil
}

// timeoutConn fails once no byte has moved in either direction for stallTimeout.
type timeoutConn struct{ net.Conn }

func (c timeoutConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Read(p)
}

func (c timeoutConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Write(p)
}

// do runs a request about the file name, and runs it again if the bucket turns out to be in another region.
func (s *store) do(ctx context.Context, name string, request func(*s3.Client) error) error {
	client, err := s.clients.configured()
	if err != nil {
		return err
	}
	if regional, ok := s.clients.byBucket.Load(s.bucket); ok {
		client = regional.(*s3.Client)
	}
	err = request(client)
	if r, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && r.Response != nil {
		if region := r.Response.Header.Get("X-Amz-Bucket-Region"); region != "" && region != client.Options().Region {
			client = s3.New(client.Options(), func(o *s3.Options) { o.Region = region })
			s.clients.byBucket.Store(s.bucket, client)
			err = request(client)
		}
	}
	return s.classify(ctx, name, err)
}

// call is do, for one method of the SDK whose input has no body.
func call[In, Out any](ctx context.Context, s *store, name string, method func(*s3.Client, context.Context, In, ...func(*s3.Options)) (Out, error), in In) (out Out, err error) {
	err = s.do(ctx, name, func(client *s3.Client) (err error) {
		out, err = method(client, ctx, in)
		return err
	})
	return out, err
}
