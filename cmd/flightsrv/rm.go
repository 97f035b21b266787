package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

func (a *app) rmCommand() *cobra.Command {
	return a.onDataset(&cobra.Command{
		Use:   "rm DATASET",
		Short: "Drop a name, and the dataset once nothing holds it",
		Long: `Drop a name. Its dataset is deleted once no other name, pin or reader holds it.
An id deletes a dataset that has no name. Sources are never touched.`,
		Example: "  flightsrv rm digits",
	}, func(ctx context.Context, c *client.Client, dataset string) error {
		r, err := c.Remove(ctx, dataset)
		if err != nil {
			return err
		}
		if r.Name == "" && len(r.KeptBy) > 0 {
			return fault.Invalid.Errorf("dataset %s has the %s; remove it by name", display.ShortID(r.ID), listNames(r.KeptBy))
		}
		return a.printLine(r, removalText(r))
	})
}

func removalText(r protocol.Removal) string {
	fate := "goes when its last reader ends"
	switch {
	case r.Deleted:
		fate = "is deleted"
	case len(r.KeptBy) > 0:
		fate = "stays, under the " + listNames(r.KeptBy)
	case r.Pinned:
		fate = "is pinned, and goes after: flightsrv unpin " + display.ShortID(r.ID)
	}
	text := fmt.Sprintf("dataset %s %s", display.ShortID(r.ID), fate)
	if r.Name != "" {
		return fmt.Sprintf("removed %s; %s", display.Name(r.Name), text)
	}
	return text
}

func listNames(names []string) string {
	if len(names) == 1 {
		return "name " + display.Name(names[0])
	}
	return "names " + display.Name(strings.Join(names, ", "))
}
