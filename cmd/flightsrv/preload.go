package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
)

func (a *app) preloadCommand() *cobra.Command {
	return a.withClient(&cobra.Command{
		Use:               "preload DATASET",
		Short:             "Fetch and check a cached dataset, so that its first epoch is a warm one",
		Example:           "  flightsrv preload digits --server grpc://127.0.0.1:8815",
		Args:              argCount(1, 1, "one DATASET"),
		ValidArgsFunction: a.completeDataset,
	}, func(ctx context.Context, c *client.Client, args []string) error {
		g := newProgressView(a.stderr).newJob("")
		d, err := c.Preload(ctx, args[0], client.PreloadOptions{Progress: g.show, Warn: func(message string) { g.printLine("warning: " + message) }})
		g.close()
		if err != nil {
			return err
		}
		return a.printLine(d, "preloaded "+headline(d))
	})
}
