package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/protocol"
)

func (a *app) rmCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rm DATASET",
		Short: "Drop a name, and the dataset once nothing holds it",
		Long: `Drop a name. Its dataset is deleted once no other name and no stream holds it.
An id deletes a dataset that has no name. Sources are never touched.`,
		Example: "  flightsrv rm digits",
		Args:    takes(1, 1, "one DATASET"),
	}
	asJSON := addJSONFlag(command)
	command.RunE = a.onCache(func(_ context.Context, c *cache.Cache, args []string) error {
		r, err := c.Remove(args[0])
		switch {
		case err != nil:
			return err
		case r.Name == "" && len(r.KeptBy) > 0:
			return fmt.Errorf("dataset %s has the %s; remove it by name", r.ID[:shortID], listNames(r.KeptBy))
		case *asJSON:
			return printJSON(a.stdout, r)
		}
		_, err = fmt.Fprintln(a.stdout, removalText(r))
		return err
	})
	return command
}

func removalText(r protocol.Removal) string {
	fate := "goes when its last stream ends"
	if r.Deleted {
		fate = "is deleted"
	} else if len(r.KeptBy) > 0 {
		fate = "stays, under the " + listNames(r.KeptBy)
	}
	text := fmt.Sprintf("dataset %s %s", r.ID[:shortID], fate)
	if r.Name != "" {
		return fmt.Sprintf("removed %s; %s", printable(r.Name), text)
	}
	return text
}

func listNames(names []string) string {
	if len(names) == 1 {
		return "name " + printable(names[0])
	}
	return "names " + printable(strings.Join(names, ", "))
}
