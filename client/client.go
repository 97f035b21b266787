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
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/wire/dial"
	"github.com/flightsrv/flightsrv/internal/wire/shm"
	"github.com/flightsrv/flightsrv/protocol"
)

// Client calls a server, or the replicas of one cache. It is safe for concurrent use.
type Client struct {
	uri        string
	replicas   *replicas
	replicated bool // so endpoints have locations
	timeout    time.Duration
	holds      *holds
	leftover   *shm.Leftover // nil without WithSharedMemory
}

// An Option sets up a Client.
type Option func(*settings)

type settings struct {
	timeout      time.Duration
	credentials  dial.Credentials
	dial         []grpc.DialOption
	sharedMemory bool
}

// WithReconnectTimeout says how long to keep trying while no server answers, at first and whenever
// one goes away or is busy. The default is 30 s, and with 0 there is one attempt at each.
func WithReconnectTimeout(d time.Duration) Option { return func(s *settings) { s.timeout = d } }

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
	s := settings{timeout: 30 * time.Second}
	for _, option := range options {
		option(&s)
	}
	c := &Client{uri: uri, replicas: &replicas{settings: s}, timeout: s.timeout}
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
	return c.retry(ctx, nil, func(server *replica) (bool, error) {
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
