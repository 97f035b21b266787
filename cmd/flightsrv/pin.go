package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

func (a *app) pinCommand() *cobra.Command {
	return a.onDataset(&cobra.Command{
		Use:     "pin DATASET",
		Short:   "Keep a dataset, even if it loses its names",
		Example: "  flightsrv pin digits",
	}, func(ctx context.Context, c *client.Client, dataset string) error {
		d, err := c.Pin(ctx, dataset)
		if err != nil {
			return err
		}
		return a.printLine(d, "dataset "+display.ShortID(d.ID)+" is pinned")
	})
}

func (a *app) unpinCommand() *cobra.Command {
	return a.onDataset(&cobra.Command{
		Use:     "unpin DATASET",
		Short:   "Drop a dataset's pins",
		Long:    "Drop a dataset's pins. If rm was waiting for that, the dataset is deleted.",
		Example: "  flightsrv unpin digits",
	}, func(ctx context.Context, c *client.Client, dataset string) error {
		r, err := c.Unpin(ctx, dataset)
		if err != nil {
			return err
		}
		text := "dataset " + display.ShortID(r.ID) + " has no pin now"
		if r.Deleted {
			text += ", and is deleted"
		}
		return a.printLine(r, text)
	})
}
