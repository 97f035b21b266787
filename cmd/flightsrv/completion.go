package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

const completionTimeout = 2 * time.Second

func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Short, completion.Example = "Print a shell's completion script", "  source <(flightsrv completion bash)"
	completion.RunE = func(command *cobra.Command, _ []string) error { return command.Help() } // else cobra takes any shell's name
}

func (a *app) completeDataset(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.complete(command, typed, func(ctx context.Context, c *client.Client) (words []string, _ error) {
		datasets, err := c.List(ctx)
		for _, d := range datasets {
			if d.Name != "" && strings.HasPrefix(d.Name, typed) {
				words = append(words, d.Name)
			} else {
				words = append(words, display.ShortID(d.ID))
			}
		}
		return words, err
	})
}

func (a *app) completeJob(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return a.complete(command, typed, func(ctx context.Context, c *client.Client) (words []string, _ error) {
		jobs, err := c.Jobs(ctx, client.JobQuery{})
		for _, j := range jobs {
			words = append(words, j.ID)
		}
		return words, err
	})
}

// completeColumn completes the last of a list.
func (a *app) completeColumn(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return a.complete(command, typed, func(ctx context.Context, c *client.Client) (words []string, _ error) {
		d, err := c.Inspect(ctx, strings.Join(args, ""))
		for _, column := range d.Columns {
			words = append(words, typed[:strings.LastIndex(typed, ",")+1]+column.Name)
		}
		return words, err
	})
}

// complete offers nothing if anything fails, since a shell has nowhere to show why.
func (a *app) complete(command *cobra.Command, typed string, candidates func(context.Context, *client.Client) ([]string, error)) (words []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	if err := cmp.Or(readEnvironment(command.Flags()), a.target.resolve(command)); err == nil {
		a.target.wait = 0
		_ = a.connected(ctx, func(c *client.Client) (err error) {
			words, err = candidates(ctx, c)
			return err
		})
	}
	// Bash's script expands what it is offered, so names that a shell could read as code stay out.
	unfit := func(word string) bool {
		return !strings.HasPrefix(word, typed) || word != display.Name(word) || strings.ContainsAny(word, "$`<>(){}*?[]!\\\"'")
	}
	return slices.DeleteFunc(words, unfit), cobra.ShellCompDirectiveNoFileComp
}
