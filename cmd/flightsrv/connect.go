package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/flight"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// addCallFlags adds the flags that all commands but serve have.
func (a *app) addCallFlags(flags *pflag.FlagSet, aboutServer string) {
	flags.BoolVar(&a.asJSON, "json", false, "print one JSON document, even on a failure")
	flags.StringVar(&a.target.server, "server", "", aboutServer)
	durationFlagWithDefault(flags, &a.target.wait, 2*time.Second, "wait", "the `TIME` for which to keep trying a server that is away or busy")
	a.credentials.addFlags(flags)
}

// withClient gives a command those flags, and a body that runs connected.
func (a *app) withClient(command *cobra.Command, body func(ctx context.Context, c *client.Client, args []string) error) *cobra.Command {
	flags := command.Flags()
	a.addCallFlags(flags, "act through the server at `URI` (default $FLIGHTSRV_SERVER, unless --cache is given)")
	if command.ValidArgsFunction == nil {
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := a.target.resolve(command); err != nil {
			return err
		}
		for _, flag := range []string{"s3-endpoint", "gcs-endpoint", "azure-endpoint", "connection"} { // the server's own could lead to other rows
			if a.target.server != "" && wasTyped(flags, flag) {
				return fmt.Errorf("a server reads with its own --%s, not this one; leave it out, or give it to flightsrv serve", flag)
			}
		}
		a.argsAccepted, a.target.mustExist = true, len(args) == 0 && !strings.HasPrefix(command.Name(), "warm")
		for _, flag := range []string{"disk", "disk-dir", "outage-wait"} {
			if a.target.server != "" && wasTyped(flags, flag) {
				fmt.Fprintf(a.stderr, "warning: the server has its own --%s, not this one\n", flag)
			}
		}
		return a.connected(command.Context(), func(c *client.Client) error { return body(command.Context(), c, args) })
	}
	return command
}

// onDataset is withClient, for a command whose only argument is a dataset.
func (a *app) onDataset(command *cobra.Command, body func(ctx context.Context, c *client.Client, dataset string) error) *cobra.Command {
	command.Args, command.ValidArgsFunction = argCount(1, 1, "one DATASET"), a.completeDataset
	return a.withClient(command, func(ctx context.Context, c *client.Client, args []string) error { return body(ctx, c, args[0]) })
}

// connected calls body with a client of the server. For a cache, that is a server inside this
// process, so a command has one body and one output.
func (a *app) connected(ctx context.Context, body func(*client.Client) error) error {
	if a.target.server == "" {
		return a.withPrivateServer(ctx, a.log, body)
	}
	credentials, err := a.credentials.load()
	if err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	return connect(ctx, body, a.target.server, client.WithReconnectTimeout(a.target.wait), client.WithToken(credentials.Token), client.WithTLS(credentials.TLS))
}

func (a *app) withPrivateServer(ctx context.Context, log *slog.Logger, body func(*client.Client) error) error {
	store, err := a.target.open(ctx, log, true)
	if err != nil {
		return err
	}
	server, dial, err := flight.NewPrivate(flight.Config{Cache: store, Memory: cmp.Or(a.memory, defaultMemory()), Connections: a.connections, Log: log, OutageWait: a.target.outageWait, SpellSetting: a.spellAsFlag})
	if err != nil {
		return err
	}
	now, cancel := context.WithCancel(ctx)
	cancel()
	defer server.Shutdown(now) // ends a job that was interrupted, and waits for it to clean up
	return connect(ctx, body, "localhost:0", client.WithDialOptions(grpc.WithContextDialer(dial)))
}

func connect(ctx context.Context, body func(*client.Client) error, uri string, options ...client.Option) error {
	c, err := client.Connect(ctx, uri, append(options, client.WithLogger(slog.New(slog.DiscardHandler)))...)
	if err != nil {
		return err
	}
	defer c.Close()
	return body(c)
}
