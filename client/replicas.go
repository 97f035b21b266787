package client

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/flightsrv/flightsrv/internal/wire/dial"
)

const (
	readAhead = 8 << 20     // bytes of a stream that arrive while its reader is busy
	avoidFor  = time.Minute // a replica that has failed is tried last for so long
)

// replica is one server of the cache.
type replica struct {
	flight.FlightServiceClient
	address dial.Address
	conn    *grpc.ClientConn
	failed  time.Time // under replicas.mu
}

// replicas holds a connection to each server that a Client knows of.
type replicas struct {
	settings settings

	mu     sync.Mutex
	all    []*replica // those that were given come first
	closed bool
}

// add returns the replica at an address, and adds it if it is new.
func (r *replicas) add(address dial.Address) (*replica, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.all, func(known *replica) bool { return known.address == address }); i >= 0 {
		return r.all[i], nil
	} else if r.closed {
		return nil, errClosed
	}
	conn, err := address.Open(r.settings.credentials, append([]grpc.DialOption{
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, o ...grpc.CallOption) error {
			return invoke(withoutServerWait(ctx, method), method, in, out, conn, o...)
		}),
		grpc.WithChainStreamInterceptor(func(ctx context.Context, d *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, o ...grpc.CallOption) (grpc.ClientStream, error) {
			return open(withoutServerWait(ctx, method), d, conn, method, o...)
		}),
		grpc.WithReadBufferSize(256 << 10),
		grpc.WithStaticStreamWindowSize(readAhead),
		grpc.WithStaticConnWindowSize(8 * readAhead),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: min(max(r.settings.timeout, 2*time.Second), 20*time.Second),
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 15 * time.Second, Timeout: 15 * time.Second}), // for a host that vanishes
	}, r.settings.dial...)...)
	if err != nil {
		return nil, err
	}
	r.all = append(r.all, &replica{FlightServiceClient: flight.NewFlightServiceClient(conn), address: address, conn: conn})
	return r.all[len(r.all)-1], nil
}

// learn adds the replicas that a server names. If that server has TLS, it skips those that have none.
func (r *replicas) learn(from *replica, uris []string) (named []*replica) {
	for _, uri := range uris {
		if address, err := dial.Parse(uri); err == nil && (address.IsTLS() || !from.address.IsTLS()) {
			if one, err := r.add(address); err == nil {
				named = append(named, one)
			}
		}
	}
	return named
}

func (r *replicas) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.all)
}

// ranked returns each replica once, the preferred ones first. Those that failed recently come last,
// with the latest failure at the end.
func (r *replicas) ranked(preferred []*replica) (order []*replica) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, one := range slices.Concat(preferred, r.all) {
		if !slices.Contains(order, one) {
			order = append(order, one)
		}
	}
	cutoff := time.Now().Add(-avoidFor)
	penalty := func(one *replica) time.Duration { return max(one.failed.Sub(cutoff), 0) }
	slices.SortStableFunc(order, func(a, b *replica) int { return cmp.Compare(penalty(a), penalty(b)) })
	return order
}

func (r *replicas) markFailed(one *replica) {
	r.mu.Lock()
	defer r.mu.Unlock()
	one.failed = time.Now()
}

func (r *replicas) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for _, one := range r.all {
		_ = one.conn.Close() // fails only if it was closed before
	}
}
