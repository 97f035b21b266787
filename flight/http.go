package flight

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/server/auth"
	"github.com/flightsrv/flightsrv/internal/server/statuspage"
	"github.com/flightsrv/flightsrv/internal/wire/failure"
	"github.com/flightsrv/flightsrv/protocol"
)

const maxPageViews = 16 // at once

func (s *service) newHTTP() *http.Server {
	s.page = statuspage.NewPage(statuspage.Server{
		Cache: s.Cache, Loader: s.loader, Streams: s.streams, Started: time.Now(), Memory: s.Memory, MaxSize: s.MaxSize, Replicas: s.Replicas,
		Size: s.size.get, Uploads: s.uploadSlots.inUse, Outages: s.outages,
		Jobs: func(ctx context.Context) []protocol.Job { return s.jobs.List(ctx, "", defaultJobs) },
	})
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.guardHTTP(newSlots(maxPageViews, "page views", fault.Textf("close some pages")), s.page))
	mux.Handle("GET /metrics", s.guardHTTP(newSlots(maxPageViews, "scrapes", fault.Textf("scrape less often")), promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{})))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if s.draining.Err() != nil {
			http.Error(w, "draining", http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "serving")
		}
	})
	return &http.Server{
		Handler: mux, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
		MaxHeaderBytes: maxHeaders, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
}

func (s *service) guardHTTP(slots *slots, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		log := s.Log.With("request", uuid.NewString(), "path", r.URL.Path, "peer", r.RemoteAddr)
		refuse := func(code int, err error) {
			log.Warn("page", "code", code, "error", err)
			_, f := failure.Of(err, s.SpellSetting)
			http.Error(w, failure.Message(f), code)
		}
		local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
		if err := auth.Refusal(local); err != nil {
			refuse(http.StatusForbidden, err)
		} else if caller, err := s.tokens.Identify(r.Header.Get("Authorization")); err != nil {
			w.Header().Set("WWW-Authenticate", `Basic realm="flightsrv: any user name, and a token as the password"`)
			w.Header().Add("WWW-Authenticate", "Bearer")
			refuse(http.StatusUnauthorized, err)
		} else if s.tokens == nil && r.TLS == nil && r.URL.Path == "/" && !isPrivateHost(r.Host) {
			refuse(http.StatusForbidden, errPublicHost)
		} else if err := slots.take(); err != nil {
			refuse(http.StatusTooManyRequests, err)
		} else {
			defer slots.release()
			next.ServeHTTP(w, r)
			log.Debug("page", "caller", caller.Name)
		}
	})
}

var errPublicHost = fault.Errorf("with neither %s nor TLS, this page answers only to an IP address, a name with no dot, or one in .internal or .local; use one of those", fault.Setting("tokens"))

// isPrivateHost reports whether a host name cannot belong to a web site. A site could point its own
// name at this server, and read the page through a visitor's browser (DNS rebinding).
func isPrivateHost(hostAndPort string) bool {
	host := strings.ToLower((&url.URL{Host: hostAndPort}).Hostname())
	return net.ParseIP(host) != nil || slices.Contains([]string{"", ".internal", ".local", ".localhost"}, path.Ext(host))
}
