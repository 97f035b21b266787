package flight_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/flight"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
)

// holdJobs keeps every job of a cache from publishing until the test ends, as a collector does.
func holdJobs(t *testing.T, dir string) {
	must(0, os.MkdirAll(filepath.Join(dir, "collectors"), 0o777))
	lease := must(os.Create(filepath.Join(dir, "collectors", uuid.NewString())))
	t.Cleanup(func() { _ = lease.Close() })
	must(0, syscall.Flock(int(lease.Fd()), syscall.LOCK_EX))
	must(fmt.Fprintln(lease, must(os.Hostname()), machine.KernelID()))
}

func TestAStockClientCancelsWhatItPolls(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	client := replica(t, dir, flight.Config{SourceRoots: *must(convert.NewRoots([]string{"../examples"}))})
	stored := &arrowflight.FlightDescriptor{Type: arrowflight.DescriptorPATH, Path: []string{upload(ctx, client, numbers(1, 1), 1)}}
	holdJobs(t, dir)
	running := must(client.PollFlightInfo(ctx, &arrowflight.FlightDescriptor{Type: arrowflight.DescriptorCMD, Cmd: []byte(`{"sources": ["figures.jsonl"]}`)}))
	for info, want := range map[*arrowflight.FlightInfo]arrowflight.CancelStatus{
		running.Info:                            arrowflight.CancelStatusCancelled,
		must(client.GetFlightInfo(ctx, stored)): arrowflight.CancelStatusNotCancellable,
	} {
		for range 2 {
			if got := must(client.CancelFlightInfo(ctx, &arrowflight.CancelFlightInfoRequest{Info: info})).Status; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
	if _, err := client.PollFlightInfo(ctx, running.FlightDescriptor); status.Code(err) != codes.Aborted {
		t.Errorf("polling on gave %v", err)
	}
}
