package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/flight"
)

// place is where a command acts: through server if that is not empty, and else on cache.
type place struct {
	cache, server string
	wait          time.Duration
}

// settle applies the defaults from the environment.
func (p *place) settle(command *cobra.Command) error {
	flags := command.Flags()
	switch {
	case flags.Changed("cache") && flags.Changed("server"):
		return errors.New("give --server or --cache, not both: a server has a cache of its own")
	case flags.Changed("server") && p.server == "":
		return errors.New("--server is empty; write grpc://HOST:PORT, or leave it out")
	case flags.Changed("cache"), flags.Changed("server"):
		return nil
	case flags.Lookup("server") != nil:
		p.server = os.Getenv("FLIGHTSRV_SERVER")
	}
	if p.cache = os.Getenv("FLIGHTSRV_CACHE"); p.cache != "" || p.server != "" {
		return nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return fmt.Errorf("%w; name a cache with --cache or FLIGHTSRV_CACHE", err)
	}
	p.cache = filepath.Join(dir, "flightsrv")
	return nil
}

// withClient gives a command the flags that all but serve have, and a body that runs connected.
func (a *app) withClient(command *cobra.Command, body func(ctx context.Context, c *client.Client, args []string) error) *cobra.Command {
	flags := command.Flags()
	flags.BoolVar(&a.asJSON, "json", false, "print one JSON document")
	flags.StringVar(&a.place.server, "server", "", "act through the server at `URI` (default $FLIGHTSRV_SERVER, unless --cache is given)")
	flags.DurationVar(&a.place.wait, "wait", 2*time.Second, "how long to keep trying a server that does not answer")
	if command.ValidArgsFunction == nil {
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := a.place.settle(command); err != nil {
			return err
		}
		a.called = true
		return a.connected(command.Context(), func(c *client.Client) error { return body(command.Context(), c, args) })
	}
	return command
}

// connected calls body with a client of the server. For a cache, that is a server inside this
// process, so a command has one body and one output.
func (a *app) connected(ctx context.Context, body func(*client.Client) error) error {
	uri, option := a.place.server, client.WithReconnectTimeout(a.place.wait)
	if uri == "" {
		log := slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelWarn})) // a server's chatter is not shown either
		store, err := cache.Open(a.place.cache, log)
		if err != nil {
			return err
		}
		server, dial := flight.NewPrivate(flight.Config{Cache: store, Memory: cmp.Or(a.memory, defaultMemory()), Log: log})
		now, cancel := context.WithCancel(ctx)
		cancel()
		defer server.Shutdown(now) // ends a job that was interrupted, and waits for it to clean up
		uri, option = "localhost:0", client.WithDialOptions(grpc.WithContextDialer(dial))
	}
	c, err := client.Connect(ctx, uri, option)
	if err != nil {
		return err
	}
	defer c.Close()
	return body(c)
}
