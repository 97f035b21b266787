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
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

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

// readAhead is how many bytes of a stream arrive while its reader is busy.
const readAhead = 8 << 20

// Client calls one server. It is safe for concurrent use.
type Client struct {
	uri      string
	conn     *grpc.ClientConn
	flight   flight.FlightServiceClient
	patience time.Duration
}

// An Option sets up a Client.
type Option func(*settings)

type settings struct {
	patience time.Duration
	dial     []grpc.DialOption
}

// WithReconnectTimeout says how long to keep trying a server that does not answer, at first and
// whenever it goes away. The default is 30 s, and with 0 there is one attempt.
func WithReconnectTimeout(d time.Duration) Option { return func(s *settings) { s.patience = d } }

// WithDialOptions passes options to gRPC, after the client's own.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(s *settings) { s.dial = append(s.dial, options...) }
}

// Connect waits until the server answers. The URI is grpc://HOST:PORT, HOST:PORT or
// grpc+unix://PATH. The caller must Close the client.
func Connect(ctx context.Context, uri string, options ...Option) (*Client, error) {
	s := settings{patience: 30 * time.Second}
	for _, option := range options {
		option(&s)
	}
	target, dial, err := parseURI(uri)
	if err != nil {
		return nil, &Error{Code: codes.InvalidArgument, Message: err.Error()}
	}
	dial = append(dial,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithReadBufferSize(256<<10),
		grpc.WithStaticStreamWindowSize(readAhead),
		grpc.WithStaticConnWindowSize(8*readAhead),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: min(max(s.patience, 2*time.Second), 20*time.Second),
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 15 * time.Second, Timeout: 15 * time.Second}), // for a host that vanishes
	)
	conn, err := grpc.NewClient("passthrough:///"+target, append(dial, s.dial...)...)
	if err != nil {
		return nil, err
	}
	c := &Client{uri, conn, flight.NewFlightServiceClient(conn), s.patience}
	if _, err := c.Version(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func parseURI(uri string) (target string, _ []grpc.DialOption, _ error) {
	for _, scheme := range []string{"grpc+unix://", "unix://", "unix:"} {
		if path, ok := strings.CutPrefix(uri, scheme); ok && path != "" {
			return "localhost", []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "unix", path)
			})}, nil
		}
	}
	target = strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(uri, "grpc://"), "grpc+tcp://"), "/")
	if _, port, err := net.SplitHostPort(target); err != nil || port == "" || strings.Trim(port, "0123456789") != "" {
		return "", nil, fmt.Errorf("%q is not a server's address; write grpc://HOST:PORT or grpc+unix://PATH", uri)
	}
	return target, nil, nil
}

// Close ends the calls that are under way. Batches that were handed over stay valid.
func (c *Client) Close() error {
	if err := c.conn.Close(); status.Code(err) != codes.Canceled { // which means that it was closed before
		return err
	}
	return nil
}
