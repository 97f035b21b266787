package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/protocol"
)

func (a *app) lsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "ls",
		Short:   "List the datasets in the cache",
		Example: "  flightsrv ls --json",
		Args:    takes(0, 0, "no arguments"),
	}
	asJSON := addJSONFlag(command)
	command.RunE = a.onCache(func(_ context.Context, c *cache.Cache, _ []string) error {
		entries, err := c.List()
		if err != nil {
			return err
		}
		descriptions := make([]protocol.Description, len(entries))
		for i, e := range entries {
			descriptions[i] = e.Describe(e.Name)
		}
		if *asJSON {
			return printJSON(a.stdout, descriptions)
		}
		table := newTable(a.stdout)
		fmt.Fprintln(table, "NAME\tID\tROWS\tCOLUMNS\tSIZE")
		for _, d := range descriptions {
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\n",
				displayName(d), d.ID[:shortID], humanize.Comma(d.Rows), len(d.Columns), humanize.IBytes(uint64(d.Bytes)))
		}
		return table.Flush()
	})
	return command
}
