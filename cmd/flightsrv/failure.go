package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/internal/wire/failure"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	exitFailure   = 1
	exitWrongCall = 2
)

// errorJSON is what --json prints for an error. But for its message, it has the keys of a protocol.Failure.
type errorJSON struct {
	Error  string `json:"error,omitzero"`
	Code   string `json:"code,omitzero"`
	Reason string `json:"reason,omitzero"`
	Option string `json:"option,omitzero"`
	Retry  bool   `json:"retry,omitzero"`
}

func describeError(err error, spelling protocol.Spelling) errorJSON {
	_, f := failure.Of(err, nil)
	if f.Reason == string(fault.Busy) {
		f.Text = fault.Textf("%s %s", protocol.Busy, f.Text)
	} else if errors.Is(err, context.Canceled) {
		f.Text = fault.Textf("interrupted")
	}
	return errorJSON{f.Text.Spell(spelling), f.Code, f.Reason, f.Option, f.Retry}
}

// fail prints a command's error, and returns the exit status.
func (a *app) fail(command *cobra.Command, err error) int {
	exit := exitFailure
	if !a.argsAccepted {
		err, exit = fault.Invalid.Errorf("%w", err), exitWrongCall
	}
	f := describeError(err, a.spellAsFlag)
	message := display.Message(f.Error)
	if strings.HasPrefix(f.Error, "unknown command") { // cobra has quoted it, and adds suggestions on lines of their own
		message = f.Error
	}
	fmt.Fprintln(a.stderr, "flightsrv:", message)
	if !a.argsAccepted {
		fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", command.CommandPath())
		a.recoverJSONFlag(command)
	}
	if command.Name() == warmJSON {
		_, data := failure.Of(err, a.spellAsFlag)
		_ = json.NewEncoder(a.stdout).Encode(warmReply{Failure: &data})
	} else if a.asJSON && !a.printed {
		_ = a.print(f, nil) // stderr has it too
	}
	return exit
}

// recoverJSONFlag looks for --json among the arguments, since parsing stops at the first wrong one.
func (a *app) recoverJSONFlag(command *cobra.Command) {
	if flags := command.Flags(); flags.Lookup("json") != nil {
		_ = readEnvironment(flags) // one error is enough
		args := os.Args[:slices.Index(append(slices.Clip(os.Args), "--"), "--")]
		a.asJSON = a.asJSON || slices.Contains(args, "--json")
	}
}
