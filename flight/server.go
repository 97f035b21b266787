// Package flight serves a cache over Arrow Flight. It is the server of flightsrv serve, for a program to embed.
package flight

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	flightgen "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/server/auth"
	"github.com/flightsrv/flightsrv/internal/server/jobs"
	"github.com/flightsrv/flightsrv/internal/server/statuspage"
	"github.com/flightsrv/flightsrv/internal/server/streamstats"
	"github.com/flightsrv/flightsrv/internal/stream"
)

const (
	maxHeaders       = 64 << 10
	handshakeTimeout = 20 * time.Second
)

// Server is a Flight server.
type Server struct {
	grpc    *grpc.Server
	http    *http.Server
	service *service
	drain   func()
}

// service holds the Flight calls.
type service struct {
	flight.BaseFlightServer
	Config
	loader                          *stream.Loader
	converter                       *convert.Converter
	jobs                            *jobs.Runner
	jobSlots, uploadSlots, mapSlots *slots
	janitor                         *janitor
	outageLog                       *outageLog
	hasSentBatch                    atomic.Bool
	tokens                          *auth.Tokens
	streams                         *streamstats.Streams
	metrics                         *metrics
	size                            *cacheSize
	page                            *statuspage.Page
	draining                        context.Context
	private                         bool // it serves only its own process
}

// NewServer returns a server that is ready to Serve. The caller must Shutdown.
func NewServer(c Config) (_ *Server, err error) {
	if c, err = c.withDefaults(); err != nil {
		return nil, err
	}
	s := &service{Config: c}
	if c.TokensFile != "" {
		if s.tokens, err = auth.LoadTokens(c.TokensFile, c.Log); err != nil {
			return nil, err
		}
	}
	return s.newServer(c.Memory / 3), nil
}

func (s *service) newServer(forConversions int64) *Server {
	s.streams = streamstats.NewStreams(time.Now)
	s.loader, s.converter = stream.New(s.Cache, s.Memory/2), convert.New(s.Cache, forConversions)
	s.loader.LimitBatches(s.Limits.BatchBytes)
	s.jobs = jobs.NewRunner(s.Cache, jobs.Options{Log: s.activityLog(), OnlyConversions: s.private, SpellSetting: s.SpellSetting})
	s.jobSlots = newSlots(maxJobs, "jobs", fault.Textf("cancel some"))
	s.uploadSlots = newSlots(s.Limits.Uploads, "uploads", fault.Textf("raise %s", fault.Setting("max_uploads")))
	s.mapSlots = newSlots(maxMapCalls, "maps and claims", fault.Textf("add a replica"))
	draining, drain := context.WithCancel(context.Background())
	s.draining, s.size, s.metrics = draining, &cacheSize{cache: s.Cache, ctx: draining}, s.newMetrics()
	s.outageLog = s.startOutageLog()
	s.janitor = s.startJanitor()

	options := append(connectionOptions(s.Config),
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(math.MaxInt32), // pyarrow sends a whole chunk of a table as one message
		grpc.MaxHeaderListSize(maxHeaders),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.WaitForHandlers(true),
		// With pings on, gRPC has the kernel drop a peer that reads nothing for 20 s, as a trainer
		// may while it saves a checkpoint. TCP's own keepalive finds the peers that are gone.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: math.MaxInt64}),
		// gRPC drops a client after three pings that come sooner than MinTime, so leave a wide margin.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 100 * time.Millisecond, PermitWithoutStream: true}),
	)
	server := &Server{grpc: grpc.NewServer(options...), http: s.newHTTP(), service: s, drain: drain}
	flightgen.RegisterFlightServiceServer(gate{s, server.grpc, s.flightRules()}, s)
	health.RegisterHealthServer(gate{s, server.grpc, healthRules()}, healthService{draining: s.draining})
	return server
}

// activityLog is for calls and jobs. A private server has none, since its command prints the outcome itself.
func (s *service) activityLog() *slog.Logger {
	if s.private {
		return slog.New(slog.DiscardHandler)
	}
	return s.Log
}

// Serve answers calls until Shutdown. With neither tokens nor clients' certificates, whoever can reach
// a listener beyond loopback may read and change the cache.
func (s *Server) Serve(listener net.Listener) error {
	return s.grpc.Serve(s.checkUsers(listener))
}

func (s *Server) checkUsers(listener net.Listener) net.Listener {
	if s.service.admitsOwnUserOnly() {
		return auth.OwnUserOnly(listener)
	}
	return listener
}

// ServeStatus answers HTTP requests for the status page, /metrics and /healthz until Shutdown.
func (s *Server) ServeStatus(listener net.Listener) error {
	if listener = s.checkUsers(listener); s.service.TLS != nil {
		listener = tls.NewListener(listener, s.service.TLS)
	}
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Shutdown takes no more calls, and lets calls and jobs that are under way finish until ctx ends.
// Then it cuts them off: their clients see Unavailable, never a short epoch.
func (s *Server) Shutdown(ctx context.Context) {
	defer s.service.loader.Close()
	defer s.service.outageLog.stop()
	defer s.service.janitor.stop()
	defer s.service.page.Close()
	defer s.http.Close() // only after the drain, so that the page can show it
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.drain()
	s.grpc.GracefulStop()
	s.service.jobs.Shutdown(ctx)
}
