package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

func (a *app) verifyCommand() *cobra.Command {
	return a.withClient(&cobra.Command{
		Use:   "verify [DATASET]",
		Short: "Check every byte of the cache, or of one dataset",
		Long: `Check every byte of the cache, or of one dataset. The exit status is 1 if anything is damaged,
or if there is no cache. The next warm of a damaged dataset's source mends it.`,
		Example:           "  flightsrv verify",
		Args:              argCount(0, 1, "at most one DATASET"),
		ValidArgsFunction: a.completeDataset,
	}, func(ctx context.Context, c *client.Client, args []string) error {
		g := newProgressView(a.stderr).newJob("")
		v, err := c.Verify(ctx, client.VerifyOptions{Dataset: cmp.Or(args...), Progress: g.show})
		g.close()
		if err != nil {
			return err
		}
		err = a.print(v, func(out io.Writer) error { return printVerification(out, v) })
		if err == nil && len(v.Damage) > 0 {
			return fmt.Errorf("found damage in %s", display.Count(len(v.Damage), "file"))
		}
		return err
	})
}

func printVerification(out io.Writer, v client.Verification) error {
	for _, d := range v.Damage {
		fmt.Fprintln(out, display.Message(d.Problem))
		for _, id := range d.Datasets {
			fmt.Fprintln(out, "  in dataset", display.ShortID(id))
		}
		if len(d.Names) > 0 {
			fmt.Fprintln(out, "  under the", listNames(d.Names))
		}
	}
	verdict := ""
	if len(v.Damage) == 0 {
		verdict = "; nothing is damaged"
	}
	_, err := fmt.Fprintf(out, "checked %s, with %s of %s%s\n", display.Count(v.Datasets, "dataset"), display.Count(v.Parts, "part"), display.Size(v.Bytes), verdict)
	return err
}
