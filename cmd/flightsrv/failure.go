package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"

	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/internal/wire/errcode"
)

const (
	exitFailure   = 1
	exitWrongCall = 2
)

// failure is the JSON of an error.
type failure struct {
	Error string `json:"error,omitzero"`
	Code  string `json:"code,omitzero"` // the name of its gRPC code, as in a server's log
}

func failureOf(err error) failure {
	if errors.Is(err, context.Canceled) {
		return failure{"interrupted", codes.Canceled.String()}
	}
	return failure{err.Error(), errcode.Of(err).String()}
}

// fail tells of a command's error, and returns the exit status.
func (a *app) fail(command *cobra.Command, err error) int {
	f, exit := failureOf(err), exitFailure
	message := display.Message(f.Error)
	if strings.HasPrefix(f.Error, "unknown command") { // cobra has quoted it, and adds suggestions on lines of their own
		message = f.Error
	}
	fmt.Fprintln(a.stderr, "flightsrv:", message)
	if !a.called {
		fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", command.CommandPath())
		f.Code, exit = codes.InvalidArgument.String(), exitWrongCall
		a.recoverJSONFlag(command)
	}
	if a.asJSON && !a.printed {
		_ = a.print(f, nil) // stderr has it too
	}
	return exit
}

// recoverJSONFlag finds --json where a wrong call has kept it from being read.
func (a *app) recoverJSONFlag(command *cobra.Command) {
	if flags := command.Flags(); flags.Lookup("json") != nil {
		_ = readEnvironment(flags) // one error is enough
		args := os.Args[:slices.Index(append(slices.Clip(os.Args), "--"), "--")]
		a.asJSON = a.asJSON || slices.Contains(args, "--json")
	}
}
