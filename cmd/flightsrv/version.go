package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/internal/server/version"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

type versions struct {
	protocol.Version
	Server *protocol.Version `json:"server,omitzero"`
}

func (a *app) versionCommand() *cobra.Command {
	command := a.withClient(&cobra.Command{
		Use:     "version",
		Short:   "Print this program's version, and the server's",
		Example: "  flightsrv version --server grpc://127.0.0.1:8815",
		Args:    argCount(0, 0, "no arguments"),
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		theirs, err := c.Version(ctx)
		if err != nil {
			return err
		}
		return a.printLine(versions{version.Current(), &theirs}, versionText("flightsrv", version.Current())+"\n"+versionText("server", theirs))
	})
	withServer := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if _ = a.target.resolve(command); a.target.server != "" {
			return withServer(command, args)
		}
		// It needs no cache, and is what one asks when a cache is refused as too new.
		return a.printLine(version.Current(), versionText("flightsrv", version.Current()))
	}
	return command
}

func versionText(whose string, v protocol.Version) string {
	commit := ""
	if v.Commit != "" {
		commit = fmt.Sprintf("commit %.12s, ", v.Commit)
	}
	return display.Message(fmt.Sprintf("%s %s (%scache format %d, %s, %s)", whose, v.Version, commit, v.CacheFormat, v.Go, v.Platform))
}
