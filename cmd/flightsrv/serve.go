package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/flight"
	"github.com/flightsrv/flightsrv/internal/server/auth"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/protocol"
)

var errExposed = errors.New("or accept that with --insecure")

// serveRun is one run of serve.
type serveRun struct {
	*app
	serveFlags
	listener, pageListener net.Listener // the second is nil without --http
}

func (a *app) serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve [SOURCE...]",
		Short: "Convert any sources, then serve the cache",
		Long: `Convert any sources into one dataset, then serve every dataset in the cache over Arrow Flight.
The first line on stdout gives the address, once the server is ready.
Each flag is also a variable of the environment: --max-size is FLIGHTSRV_MAX_SIZE.`,
		Example: `  flightsrv serve digits.parquet --shape pixels=8,8 --http 127.0.0.1:8816
  flightsrv serve --listen :8815 --tls-cert cert.pem --tls-key key.pem --tokens tokens.txt`,
	}
	s := &serveRun{app: a}
	s.addFlags(command)
	command.RunE = func(command *cobra.Command, sources []string) error {
		if err := cmp.Or(s.check(command.Flags()), a.accept(s.conversionFlags, command, sources), a.target.resolve(command)); err != nil {
			return err
		}
		err := s.run(command.Context(), sources)
		a.argsAccepted = !errors.Is(err, errExposed)
		return err
	}
	return command
}

func (s *serveRun) run(ctx context.Context, sources []string) (err error) {
	s.config.Log, s.config.SpellSetting = s.logger(s.stderr, s.logOptions(s.logLevel)), s.spellAsFlag
	// First, so that a taken port does not wait for a conversion.
	if s.listener, err = s.listen(ctx, "listen", s.address); err != nil {
		return err
	}
	defer s.listener.Close()
	if s.http.name != "" {
		if s.pageListener, err = s.listen(ctx, "http", s.http); err != nil {
			return err
		}
		defer s.pageListener.Close()
	}
	server, err := s.newServer(ctx)
	if err != nil {
		return err
	}
	example, err := s.prepare(ctx, sources)
	if err == nil {
		var lock *flock.Flock
		if lock, err = s.serve(ctx, server, example); lock != nil {
			defer lock.Close()
		}
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.drain)
	defer cancel()
	server.Shutdown(drain)
	return err
}

func (s *serveRun) listen(ctx context.Context, flag string, at address) (net.Listener, error) {
	var refusal error
	risk := s.checkExposure()
	if risk != nil && !s.insecure {
		refusal = fmt.Errorf("%w, %w", risk, errExposed)
	}
	listener, err := at.listen(ctx, flag, refusal)
	switch {
	case err != nil:
		return nil, err
	case isPublic(listener) && risk != nil:
		s.config.Log.Warn("listening beyond loopback, "+risk.Error(), "address", listener.Addr().String())
	case !auth.KnowsTCPOwners && at.network == "tcp" && s.isOpen() && !s.config.AllowLocalUsers: // it would refuse every call
		_ = listener.Close()
		return nil, fmt.Errorf("macOS does not tell which user is calling over TCP; give --allow-local-users if you trust all users of this machine, or --tokens, or --%s unix:PATH", flag)
	}
	return listener, nil
}

func (s *serveRun) newServer(ctx context.Context) (_ *flight.Server, err error) {
	c := &s.config
	roots, err := convert.NewRoots(s.roots)
	if err != nil {
		return nil, err
	}
	for flag, path := range map[string]string{"--tokens": c.TokensFile, "--tls-key": s.key} {
		if _, err := os.Stat(path); err == nil && roots.Holds(path) {
			return nil, fmt.Errorf("%s lies under a --source-root, so callers could have it served to them; move it out", flag)
		}
	}
	c.SourceRoots, c.Connections, c.Memory, c.OutageWait = *roots, s.connections, s.memory, s.target.outageWait
	if s.cert != "" {
		if c.TLS, err = auth.LoadTLS(s.cert, s.key, s.clientCA, c.Log); err != nil {
			return nil, err
		}
	}
	if c.Cache, err = s.target.open(ctx, c.Log, false); err != nil {
		return nil, err
	}
	return flight.NewServer(*c)
}

// serve returns when it is time to stop. If --while-locked is the reason, it returns the lock.
func (s *serveRun) serve(ctx context.Context, server *flight.Server, example string) (lock *flock.Flock, err error) {
	log, uri, stopped := s.config.Log, uriOf(s.listener, "grpc", "grpc+tls", s.cert != ""), make(chan error, 2)
	go func() { stopped <- server.Serve(s.listener) }()
	ready := "listening on " + uri + "\n"
	if s.pageListener != nil {
		go func() { stopped <- server.ServeStatus(s.pageListener) }()
		ready += "status page at " + uriOf(s.pageListener, "http", "https", s.cert != "") + "\n"
	}
	s.isServing.Store(true)
	fmt.Fprint(s.stdout, ready)
	log.Info("serving", "address", uri, "cache", s.config.Cache.Location(), "memory", s.config.Memory, "replicas", s.config.Replicas)
	if s.logFormat == "text" && s.cert == "" && s.config.TokensFile == "" {
		fmt.Fprintf(s.stderr, snippet, uri, example)
	}

	unused := make(chan *flock.Flock, 1)
	if s.users != "" {
		go watchUsers(ctx, s.users, unused)
	}
	select {
	case lock = <-unused:
		log.Info("exiting, since no process holds the lock", "file", s.users)
	case err = <-stopped:
	case <-ctx.Done():
		log.Info("draining; a second signal stops at once", "limit", s.drain.String())
	}
	return lock, err
}

// prepare converts the sources, if any, and returns the dataset to show in the snippet.
func (s *serveRun) prepare(ctx context.Context, sources []string) (string, error) {
	if len(sources) > 0 {
		var d protocol.Description
		err := s.withPrivateServer(ctx, s.config.Log, func(c *client.Client) (err error) {
			d, err = s.convert(ctx, c, sources)
			return err
		})
		return d.Name, err
	}
	entries, err := s.config.Cache.List(ctx)
	if err != nil {
		return "", err
	} else if len(entries) == 0 {
		s.config.Log.Info("the cache is empty; add a dataset with flightsrv warm or DoPut")
		return "NAME", nil
	}
	return cmp.Or(entries[0].Name, string(entries[0].ID)), nil
}

// convert shows progress only if the log is text, so that a JSON log has nothing but JSON.
func (s *serveRun) convert(ctx context.Context, c *client.Client, sources []string) (d protocol.Description, err error) {
	if s.logFormat == "text" {
		if d, err = s.warm(ctx, c, sources, s.options, newProgressView(s.stderr).newJob("")); err != nil {
			return d, err
		}
		return d, printWarmed(s.stderr, d)
	}
	s.options.Progress = s.onNewWarning(func(message string) { s.config.Log.Warn(message) })
	if sources, err = discover.Absolute(sources, ""); err != nil {
		return d, err
	} else if d, err = c.Warm(ctx, sources, s.options); err == nil {
		s.config.Log.Info("warmed", "name", d.Name, "id", d.ID, "cached", d.Cached)
	}
	return d, err
}

// snippet quotes with %q, since Go's escapes are Python's too.
const snippet = `
Read an epoch from Python:

import json, pyarrow.flight as flight
client = flight.connect(%q)
request = {"dataset": %q, "epoch": 0, "shards": 1, "shard": 0, "batch_size": 256}
for chunk in client.do_get(flight.Ticket(json.dumps(request))):
    print(chunk.data.num_rows, chunk.data.column_names)

`
