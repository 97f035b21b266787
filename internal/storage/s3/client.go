package s3

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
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
	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

// clients holds the SDK's clients for one endpoint. They share their connections.
type clients struct {
	configured func() (*s3.Client, error) // for the configured region; it loads the settings at first use
	byBucket   sync.Map                   // for the buckets that are in other regions
	provider   provider
}

func newClients(endpoint string) *clients {
	c := new(clients)
	c.configured = sync.OnceValues(func() (*s3.Client, error) { return c.connect(endpoint) })
	return c
}

func (c *clients) findCredentials(ctx context.Context) error {
	client, err := c.configured()
	if err == nil {
		_, err = client.Options().Credentials.Retrieve(ctx)
	}
	return err
}

func (c *clients) connect(endpoint string) (*s3.Client, error) {
	transport := awshttp.NewBuildableClient().WithTransportOptions(remote.ConfigureTransport)
	settings, err := config.LoadDefaultConfig(context.Background(), config.WithHTTPClient(transport), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fault.Invalid.Errorf("the AWS settings cannot be loaded: %w", err)
	}
	c.provider.use(settings.Credentials)
	return s3.NewFromConfig(settings, func(o *s3.Options) {
		o.Credentials = &c.provider
		if endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.UsePathStyle = o.BaseEndpoint != nil // other stores rarely have a DNS name for each bucket
		// Many stores refuse the SDK's newer checksums, so writes carry Content-MD5 instead.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.APIOptions = append(o.APIOptions, addContentMD5, suitGoogle)
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
			r.MaxAttempts, r.RateLimiter = remote.Attempts, ratelimit.None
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

// suitGoogle changes two things that Google's S3 interface rejects, and no other store needs. Google rewrites
// Accept-Encoding before it checks the signature, so that header is set after signing. And x-id is left out.
func suitGoogle(stack *middleware.Stack) error {
	if setEncoding, err := stack.Finalize.Remove("DisableAcceptEncodingGzip"); err == nil {
		if err := stack.Finalize.Add(setEncoding, middleware.After); err != nil {
			return err
		}
	}
	return stack.Build.Add(middleware.BuildMiddlewareFunc("RemoveOperationID",
		func(ctx context.Context, in middleware.BuildInput, next middleware.BuildHandler) (middleware.BuildOutput, middleware.Metadata, error) {
			u := in.Request.(*smithyhttp.Request).URL
			u.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(p string) bool { return strings.HasPrefix(p, "x-id=") }), "&")
			return next.HandleBuild(ctx, in)
		}), middleware.After)
}

// backoff allows one retry of an expired token, for which the SDK gets a new one if it can.
func backoff(attempt int, err error) (time.Duration, error) {
	if attempt > 1 && remote.Status(classify(err)) == http.StatusForbidden {
		return 0, err
	}
	return remote.Backoff(attempt, err)
}

// isCutOff makes the SDK retry when an answer breaks off within its body.
func isCutOff(err error) aws.Ternary {
	if _, ok := errors.AsType[*smithy.DeserializationError](err); ok {
		return aws.TrueTernary
	}
	return aws.UnknownTernary
}

func (s service) client() (*s3.Client, error) {
	if regional, ok := s.clients.byBucket.Load(s.bucket); ok {
		return regional.(*s3.Client), nil
	}
	return s.clients.configured()
}

// Region implements [remote.Regional].
func (s service) Region() string {
	client, err := s.client()
	if err != nil {
		return ""
	}
	return client.Options().Region
}

// do runs a request, and runs it again if the bucket turns out to be in another region.
func (s service) do(request func(*s3.Client) error) error {
	client, err := s.client()
	if err != nil {
		return err
	}
	send := func() error {
		if s.signed {
			return request(client)
		}
		return request(s3.New(client.Options(), func(o *s3.Options) { o.Credentials = aws.AnonymousCredentials{} }))
	}
	err = send()
	if r, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && r.Response != nil {
		if region := r.Response.Header.Get("X-Amz-Bucket-Region"); region != "" && region != client.Options().Region {
			client = s3.New(client.Options(), func(o *s3.Options) { o.Region = region })
			s.clients.byBucket.Store(s.bucket, client)
			err = send()
		}
	}
	return classify(err)
}

// call is do, for one method of the SDK whose input has no body.
func call[In, Out any](ctx context.Context, s service, method func(*s3.Client, context.Context, In, ...func(*s3.Options)) (Out, error), in In) (out Out, err error) {
	var watched watchedClient
	err = s.do(func(client *s3.Client) (err error) {
		out, err = method(client, ctx, in, func(o *s3.Options) {
			watched.HTTPClient = o.HTTPClient
			o.HTTPClient, o.RetryMaxAttempts = &watched, remote.AttemptsFor(ctx)
		})
		return err
	})
	if watched.hasFailed {
		return out, remote.MarkAfterOutage(err)
	}
	return out, err
}

// watchedClient notes the failures that the SDK's retries hide.
type watchedClient struct {
	s3.HTTPClient
	hasFailed bool
}

func (c *watchedClient) Do(request *http.Request) (*http.Response, error) {
	response, err := c.HTTPClient.Do(request)
	c.hasFailed = c.hasFailed || err != nil || remote.IsTransient(response.StatusCode)
	return response, err
}
