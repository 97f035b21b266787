package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

func (a *app) jobsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "jobs [JOB]",
		Short: "List recent conversions, or cancel one",
		Long: `List the jobs that servers have run on the cache, and the conversions done on it directly, newest first.
JOB is an id or a unique prefix of one, with at least six digits.`,
		Example: `  flightsrv jobs -n 5
  flightsrv jobs 019b5643-07d2 --cancel --server grpc://127.0.0.1:8815`,
		Args:              argCount(0, 1, "at most one JOB"),
		ValidArgsFunction: a.completeJob,
	}
	limit := command.Flags().IntP("limit", "n", 20, "list the newest `N`")
	cancel := command.Flags().Bool("cancel", false, "end JOB, for all who wait on it")
	command.PreRunE = func(_ *cobra.Command, args []string) error {
		if *cancel && len(args) == 0 {
			return errors.New("--cancel needs a JOB")
		} else if *limit < 1 {
			return errors.New("--limit must be at least 1")
		}
		return nil
	}
	return a.withClient(command, func(ctx context.Context, c *client.Client, args []string) error {
		id := strings.Join(args, "")
		if *cancel {
			if j, err := c.Cancel(ctx, id); err != nil {
				return err
			} else if j.State != protocol.Canceled {
				return fault.Invalid.Errorf("job %s had already ended as %s, so nothing was canceled", j.ID, j.State)
			}
		}
		jobs, err := c.Jobs(ctx, protocol.JobQuery{Job: id, Limit: *limit})
		if err != nil {
			return err
		}
		return a.print(jobs, func(out io.Writer) error {
			table := newTable(out)
			fmt.Fprintln(table, "JOB\tSTARTED\tTIME\tSTATE\tNAME OR SOURCE\tDETAIL")
			for _, j := range jobs {
				took := cmp.Or(j.Ended, time.Now()).Sub(j.Started).Round(100 * time.Millisecond)
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", j.ID, timestamp(j.Started), took, j.State, jobSubject(j.Name, j.Sources), a.jobDetail(j))
			}
			return table.Flush()
		})
	})
}

// jobSubject says what is being warmed.
func jobSubject(name string, sources []string) string {
	if name != "" {
		return display.Name(name)
	}
	return display.FirstFew(sources, 1)
}

func (a *app) jobDetail(j protocol.Job) string {
	switch j.State {
	case protocol.Running:
		return fmt.Sprintf("%s, %d%%", cmp.Or(j.Progress.Stage, "starting"), percent(j.Progress))
	case protocol.Done:
		return warmVerb(j.Cached) + " " + display.ShortID(j.Dataset)
	}
	if j.Failure != nil {
		j.Error = j.Failure.Text.Spell(a.spellAsFlag)
	}
	return display.Message(j.Error)
}
