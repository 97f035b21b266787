// Package flight serves a cache over Arrow Flight.
package flight

import (
	"context"
	"log/slog"
	"math"
	"net"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/job"
	"github.com/flightsrv/flightsrv/internal/loader"
)

// Config sets up a Server.
type Config struct {
	Cache  *cache.Cache
	Memory int64         // in bytes: half for streams, and the rest for conversions
	Roots  convert.Roots // where the warm action may read
	Log    *slog.Logger

	MaxSize int64          // if not 0, the least recently used datasets are evicted while the parts take more bytes
	Grace   *time.Duration // how long a stream protects its dataset after its end; cache.DefaultGrace if nil
}

// Server is a Flight server.
type Server struct {
	grpc    *grpc.Server
	service *service
}

// service holds the Flight calls.
type service struct {
	flight.BaseFlightServer
	Config
	loader    *loader.Loader
	converter *convert.Converter
	jobs      *job.Runner
	janitor   *janitor
	private   bool // it serves only its own process
}

// NewServer returns a server that is ready to Serve.
func NewServer(c Config) *Server { return newServer(c, false, c.Memory/3) }

func newServer(c Config, private bool, forConversions int64) *Server {
	s := &service{Config: c, private: private, loader: loader.New(c.Cache, c.Memory/2), converter: convert.New(c.Cache, forConversions)}
	s.jobs = job.NewRunner(c.Cache, private, s.chronicle())
	s.janitor = s.startJanitor()
	server := grpc.NewServer(
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(math.MaxInt32),                                 // pyarrow sends a whole chunk of a table as one message
		grpc.WriteBufferSize(int(min(max(c.Memory>>10, 32<<10), 512<<10))), // each connection that is behind holds one
		grpc.WaitForHandlers(true),
		// With pings on, gRPC has the kernel drop a peer that reads nothing for 20 s, as a trainer
		// may while it saves a checkpoint. TCP's own keepalive finds the peers that are gone.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: math.MaxInt64}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
			err = s.guard(info.FullMethod, func() (err error) {
				reply, err = handle(ctx, request)
				return err
			})
			return reply, err
		}),
		grpc.StreamInterceptor(func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			return s.guard(info.FullMethod, func() error { return handle(srv, stream) })
		}),
	)
	flight.RegisterFlightServiceServer(server, s)
	return &Server{server, s}
}

// chronicle is the log of what callers are told anyway.
func (s *service) chronicle() *slog.Logger {
	if s.private {
		return slog.New(slog.DiscardHandler)
	}
	return s.Log
}

// Serve answers calls until Shutdown.
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(shallowLoopback{listener}) }

// shallowLoopback gives connections on one host a small send buffer. With no distance to cover,
// a deep one only makes the client read megabytes at once, into memory that it must fault in.
type shallowLoopback struct{ net.Listener }

func (l shallowLoopback) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok && tcp.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		_ = tcp.SetWriteBuffer(200 << 10) // a hint
	}
	return conn, err
}

// Shutdown takes no more calls, and lets calls and jobs that are under way finish until ctx ends.
// Then it cuts them off: their clients see Unavailable, never a short epoch.
func (s *Server) Shutdown(ctx context.Context) {
	defer s.service.loader.Close()
	defer s.service.janitor.stop()
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
	s.service.jobs.Shutdown(ctx)
}
