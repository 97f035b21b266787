package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/cache"
)

func (a *app) inspectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "inspect DATASET",
		Short:   "Show a dataset's rows, dtypes and shapes",
		Long:    "Show a dataset's rows, dtypes and shapes. DATASET is a name, an id or a unique id prefix.",
		Example: "  flightsrv inspect digits",
		Args:    takes(1, 1, "one DATASET"),
	}
	asJSON := addJSONFlag(command)
	command.RunE = a.onCache(func(_ context.Context, c *cache.Cache, args []string) error {
		d, err := c.Inspect(args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(a.stdout, d)
		}
		return printDescription(a.stdout, d, "")
	})
	return command
}
