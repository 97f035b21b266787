package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
)

func (a *app) preloadCommand() *cobra.Command {
	return a.onDataset(&cobra.Command{
		Use:     "preload DATASET",
		Short:   "Fetch and check a cached dataset, so that its first epoch is a warm one",
		Example: "  flightsrv preload digits --server grpc://127.0.0.1:8815",
	}, func(ctx context.Context, c *client.Client, dataset string) error {
		g := newProgressView(a.stderr).newJob("")
		d, err := c.Preload(ctx, dataset, client.PreloadOptions{Progress: g.show, Warn: func(message string) { g.printLine("warning: " + message) }})
		g.close()
		if err != nil {
			return err
		}
		return a.printLine(d, "preloaded "+headline(d))
	})
}
