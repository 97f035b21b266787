// Package client is the Go client of flightsrv.
//
// A Client lists, converts and uploads datasets, and ranges over the batches of an epoch. A Tensor
// views a batch's column by its shape.
//
//	c, err := client.Connect(ctx, "grpc://127.0.0.1:8815")
//	…
//	for batch, err := range c.Batches(ctx, client.Request{Dataset: "digits", BatchSize: 256}) {
//		…
//		pixels, err := batch.Tensor("pixels")
//		values, err := client.Values[float32](pixels)
//	}
package client

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/wire/dial"
	"github.com/flightsrv/flightsrv/internal/wire/shm"
	"github.com/flightsrv/flightsrv/protocol"
)

// Client calls a server, or the replicas of one cache. It is safe for concurrent use.
type Client struct {
	uri                    string
	replicas               *replicas
	replicated             bool          // so endpoints have locations
	timeout, outageTimeout time.Duration // before and after it begins to read
	isReading              *atomic.Bool
	holds                  *holds
	runs                   *runs
	leftover               *shm.Leftover // nil without WithSharedMemory
}

// An Option sets up a Client.
type Option func(*settings)

type settings struct {
	timeout, outageTimeout time.Duration
	log                    *slog.Logger
	credentials            dial.Credentials
	dial                   []grpc.DialOption
	sharedMemory           bool
}

// WithReconnectTimeout says how long to keep trying while every server is away or busy, or lacks its store or room on
// its disk. The default is 30 s at first, and 30 minutes once the client has planned or read a dataset. With 0 there is
// one attempt at each server.
func WithReconnectTimeout(d time.Duration) Option {
	return func(s *settings) { s.timeout, s.outageTimeout = d, d }
}

// WithLogger says where the client reports what it is waiting for, and that it goes on. The default is [slog.Default].
func WithLogger(log *slog.Logger) Option { return func(s *settings) { s.log = log } }

// WithToken sends a bearer token with every call.
func WithToken(token string) Option { return func(s *settings) { s.credentials.Token = token } }

// WithTLS gives the authorities to trust and the certificate to show at a grpc+tls:// address.
// By default, the system's authorities are trusted.
func WithTLS(config *tls.Config) Option { return func(s *settings) { s.credentials.TLS = config } }

// WithDialOptions passes options to gRPC, after the client's own.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(s *settings) { s.dial = append(s.dial, options...) }
}

// Connect waits until a server answers, and learns its replicas. The URI is grpc://HOST:PORT,
// grpc+tls://HOST:PORT, HOST:PORT or grpc+unix://PATH; or those of several replicas, with commas
// between. The caller must Close the client.
func Connect(ctx context.Context, uri string, options ...Option) (*Client, error) {
	s := settings{timeout: 30 * time.Second, outageTimeout: outage.DefaultWait}
	for _, option := range options {
		option(&s)
	}
	c := &Client{uri: uri, replicas: &replicas{settings: s}, runs: &runs{byKey: make(map[string]run)}, timeout: s.timeout, outageTimeout: s.outageTimeout, isReading: new(atomic.Bool)}
	if s.sharedMemory {
		c.leftover = &shm.Leftover{}
	}
	if err := c.connect(ctx); err != nil {
		c.replicas.close()
		return nil, err
	}
	c.startHolds()
	return c, nil
}

func (c *Client) connect(ctx context.Context) error {
	for uri := range strings.SplitSeq(c.uri, ",") {
		address, err := dial.Parse(strings.TrimSpace(uri))
		if err == nil {
			_, err = c.replicas.add(address)
		}
		if err != nil {
			return localError(fault.Invalid.Errorf("%w", err))
		}
	}
	return c.retry(ctx, func(server *replica) (bool, error) {
		return false, server.act(ctx, protocol.ReplicasAction, struct{}{}, func(data []byte) error {
			var uris []string
			err := json.Unmarshal(data, &uris)
			c.replicated = c.replicas.learn(server, uris) != nil
			return err
		})
	})
}

// Close ends the client's holds, and the calls that are under way. Batches that were handed over stay valid.
func (c *Client) Close() error {
	c.releaseAll()
	c.replicas.close()
	return nil
}
