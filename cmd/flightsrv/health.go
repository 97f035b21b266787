package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/wire/dial"
	"github.com/flightsrv/flightsrv/internal/wire/failure"
)

func (a *app) healthCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "health",
		Short:             "Ask one server whether it is serving",
		Long:              "Ask one server whether it is serving. The exit status is 1 if it is not. This needs no token.",
		Example:           "  flightsrv health --server grpc://127.0.0.1:8815",
		Args:              argCount(0, 0, "no arguments"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	a.addCallFlags(command.Flags(), "the server's `URI` (default $FLIGHTSRV_SERVER, else grpc://"+defaultAddress+")")
	command.RunE = func(command *cobra.Command, _ []string) error {
		address, err := dial.Parse(cmp.Or(a.target.server, os.Getenv("FLIGHTSRV_SERVER"), defaultAddress))
		if err != nil {
			return err
		}
		a.argsAccepted = true
		if err := a.checkHealth(command.Context(), address); err != nil {
			return err
		}
		return a.printLine(map[string]string{"status": "serving"}, "serving")
	}
	return command
}

func (a *app) checkHealth(ctx context.Context, address dial.Address) error {
	credentials, err := a.credentials.load()
	if err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	conn, err := address.Open(dial.Credentials{TLS: credentials.TLS})
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, max(a.target.wait, time.Second))
	defer cancel()
	reply, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{}, grpc.WaitForReady(true))
	if err != nil {
		return address.Explain(fmt.Sprintf("the server at %s does not answer (%s)", address, failure.Decode(status.Convert(err)).Text), err)
	} else if reply.Status != health.HealthCheckResponse_SERVING {
		return fault.Stopped.Errorf("the server at %s is draining", address)
	}
	return nil
}
