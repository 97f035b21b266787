package main

import (
	"context"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

func (a *app) lsCommand() *cobra.Command {
	return a.withClient(&cobra.Command{
		Use:     "ls",
		Short:   "List the datasets",
		Example: "  flightsrv ls --server grpc://127.0.0.1:8815",
		Args:    argCount(0, 0, "no arguments"),
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		datasets, err := c.List(ctx)
		if err != nil {
			return err
		}
		return a.print(datasets, func(out io.Writer) error {
			table := newTable(out)
			fmt.Fprintln(table, "NAME\tID\tROWS\tCOLUMNS\tSIZE")
			for _, d := range datasets {
				note := pinNote(d)
				if !d.Superseded.IsZero() {
					note += ", superseded " + timestamp(d.Superseded)
				}
				fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s%s\n",
					displayName(d), display.ShortID(d.ID), humanize.Comma(d.Rows), len(d.Columns), display.Size(d.Bytes), note)
			}
			return table.Flush()
		})
	})
}
