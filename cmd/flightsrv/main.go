// Flightsrv converts training data into a Parquet cache, and serves it over Arrow Flight.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/cache"
)

const (
	exitFailure   = 1
	exitWrongCall = 2
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	a := &app{stdout: os.Stdout, stderr: os.Stderr, log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	command, err := a.rootCommand().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	fmt.Fprintln(a.stderr, "flightsrv:", err)
	if a.called {
		return exitFailure
	}
	fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", command.CommandPath())
	return exitWrongCall
}

// app holds what the commands share.
type app struct {
	stdout   io.Writer
	stderr   *os.File
	log      *slog.Logger
	location string
	called   bool // the arguments and flags were accepted
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "flightsrv",
		Short:         "Serve shuffled, sharded, correctly shaped training batches over Arrow Flight",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&a.location, "cache", "",
		"the cache, as a path or a file: `URL` (default $FLIGHTSRV_CACHE, else the user's cache directory)")
	root.AddCommand(a.serveCommand(), a.warmCommand(), a.lsCommand(), a.inspectCommand(), a.rmCommand())
	return root
}

// onCache returns a command's body, which runs with the cache open.
func (a *app) onCache(body func(ctx context.Context, c *cache.Cache, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		a.called = true
		location := a.location
		if !command.Flags().Changed("cache") {
			var err error
			if location, err = defaultCache(); err != nil {
				return err
			}
		}
		c, err := cache.Open(location, a.log)
		if err != nil {
			return err
		}
		return body(command.Context(), c, args)
	}
}

func defaultCache() (string, error) {
	if location := os.Getenv("FLIGHTSRV_CACHE"); location != "" {
		return location, nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w; name a cache with --cache or FLIGHTSRV_CACHE", err)
	}
	return filepath.Join(dir, "flightsrv"), nil
}

// takes checks the number of arguments. A negative most sets no limit.
func takes(least, most int, what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || (most >= 0 && len(args) > most) {
			return fmt.Errorf("%s takes %s, but got %d", command.Name(), what, len(args))
		}
		return nil
	}
}
