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
	"google.golang.org/grpc/codes"

	"github.com/flightsrv/flightsrv/internal/dial"
	"github.com/flightsrv/flightsrv/protocol"
)

// The types of package protocol that requests and results are made of.
type (
	// Request asks for one shard of one epoch. Only Dataset is required.
	Request = protocol.Request
	// Selection picks some of a shard's batches.
	Selection = protocol.Batches
	// NGram asks for windows of consecutive rows.
	NGram = protocol.NGram
	// Split keeps one of several parts of the rows.
	Split = protocol.Split
	// Source is one dataset of a mix.
	Source = protocol.Source
	// Pack asks for rows that each hold several sequences.
	Pack = protocol.Pack
	// Fillers has a filler for each of some columns.
	Fillers = protocol.Fillers
	// MaxTokens asks for batches under a budget.
	MaxTokens = protocol.MaxTokens
	// Transform is one change to the columns.
	Transform = protocol.Transform
	// Pad makes a column's rows all of one shape.
	Pad = protocol.Pad
	// Sizes has a number for each dynamic dimension of a column.
	Sizes = protocol.Sizes
	// Value is the text of one element, such as "-100".
	Value = protocol.Value
	// Resume is a point in an epoch. It can be saved as JSON.
	Resume = protocol.Resume
	// Description tells what a dataset holds.
	Description = protocol.Description
	// Removal tells what became of a dataset that lost a name or a pin.
	Removal = protocol.Removal
	// Collection tells what Collect did, or would do.
	Collection = protocol.Collection
	// Verification tells how much Verify has checked, and what it found.
	Verification = protocol.Verification
	// Job is a conversion that a server runs, or ran.
	Job = protocol.Job
	// JobQuery picks jobs. The zero value picks the newest 20.
	JobQuery = protocol.JobQuery
	// Reading says how a source becomes columns.
	Reading = protocol.Reading
	// Words is a list of strings.
	Words = protocol.Words
	// Shape holds sizes, or Dynamic.
	Shape = protocol.Shape
)

// Dynamic marks a dimension on which rows differ.
const Dynamic = protocol.Dynamic

// The values of a Request's Remainder, which protocol.Remainder explains.
const (
	Repeat = protocol.Repeat
	Drop   = protocol.Drop
	Mask   = protocol.Mask
	Exact  = protocol.Exact
)

// Client calls a server, or the replicas of one cache. It is safe for concurrent use.
type Client struct {
	uri        string
	replicas   *replicas
	replicated bool // so endpoints have locations
	patience   time.Duration
}

// An Option sets up a Client.
type Option func(*settings)

type settings struct {
	patience    time.Duration
	credentials dial.Credentials
	dial        []grpc.DialOption
}

// WithReconnectTimeout says how long to keep trying while no server answers, at first and whenever
// one goes away or is busy. The default is 30 s, and with 0 there is one attempt at each.
func WithReconnectTimeout(d time.Duration) Option { return func(s *settings) { s.patience = d } }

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
	s := settings{patience: 30 * time.Second}
	for _, option := range options {
		option(&s)
	}
	c := &Client{uri: uri, replicas: &replicas{settings: s}, patience: s.patience}
	if err := c.connect(ctx); err != nil {
		c.replicas.close()
		return nil, err
	}
	return c, nil
}

func (c *Client) connect(ctx context.Context) error {
	for uri := range strings.SplitSeq(c.uri, ",") {
		address, err := dial.Parse(strings.TrimSpace(uri))
		if err == nil {
			_, err = c.replicas.add(address)
		}
		if err != nil {
			return &Error{Code: codes.InvalidArgument, Message: err.Error()}
		}
	}
	return c.persist(ctx, nil, func(server *replica) (bool, error) {
		return false, server.act(ctx, protocol.ReplicasAction, struct{}{}, func(data []byte) error {
			var uris []string
			err := json.Unmarshal(data, &uris)
			c.replicated = c.replicas.learn(server, uris) != nil
			return err
		})
	})
}

// Close ends the calls that are under way. Batches that were handed over stay valid.
func (c *Client) Close() error {
	c.replicas.close()
	return nil
}
