package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/protocol"
)

func (a *app) warmCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "warm SOURCE...",
		Short: "Convert sources, or find the conversion already cached",
		Long: `Convert sources into one dataset, or find the conversion already cached.
A source is a file, a folder or a glob of Parquet, Arrow IPC, CSV or JSON Lines.`,
		Example: "  flightsrv warm 'train/*.parquet' --shape pixels=28,28 --dtype float32",
		Args:    takes(1, -1, "at least one SOURCE"),
	}
	var how conversion
	how.addFlags(command)
	command.Flags().BoolVar(&how.options.OptionalName, "optional-name", false,
		"leave the dataset unnamed, rather than fail, if its default name is taken")
	asJSON := addJSONFlag(command)
	command.RunE = a.onCache(func(ctx context.Context, c *cache.Cache, sources []string) error {
		d, err := a.convert(ctx, c, sources, how)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(a.stdout, d)
		}
		return printDescription(a.stdout, d, warmVerb(d))
	})
	return command
}

func warmVerb(d protocol.Description) string {
	if d.Cached {
		return "already cached "
	}
	return "converted "
}
