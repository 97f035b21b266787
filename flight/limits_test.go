package flight_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/flightsrv/flightsrv/flight"
)

type countingConn struct {
	net.Conn
	written *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.written.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func TestALargeRequestIsRefusedLongBeforeItsEnd(t *testing.T) {
	_, address := start(t, 1<<30)
	var written atomic.Int64
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
		return countingConn{must(net.Dial("tcp", address)), &written}, nil
	})))
	defer conn.Close()
	client := arrowflight.NewClientFromConn(conn, nil)
	large := make([]byte, 128<<20)
	_, infoErr := client.GetFlightInfo(t.Context(), &arrowflight.FlightDescriptor{Type: arrowflight.DescriptorCMD, Cmd: large})
	_, getErr := must(client.DoGet(t.Context(), &arrowflight.Ticket{Ticket: large})).Recv()
	_, actionErr := must(client.DoAction(t.Context(), &arrowflight.Action{Type: "warm", Body: large})).Recv()
	_, healthErr := health.NewHealthClient(conn).Check(t.Context(), &health.HealthCheckRequest{Service: string(large)})
	_, justOverErr := must(client.DoGet(t.Context(), &arrowflight.Ticket{Ticket: large[:4<<20+1]})).Recv()
	for _, err := range []error{infoErr, getErr, actionErr, healthErr, justOverErr} {
		if status.Code(err) != codes.ResourceExhausted || !strings.Contains(err.Error(), "the request is too large") {
			t.Error(err)
		}
	}
	if written.Load() > int64(len(large)) { // of four such requests
		t.Errorf("%d bytes were sent", written.Load())
	}
	if _, err := must(client.DoAction(t.Context(), &arrowflight.Action{Type: "ls"})).Recv(); err != nil {
		t.Errorf("the connection is unusable afterwards: %v", err)
	}
}

func TestLargeRequestsWithinTheLimitShareAConnection(t *testing.T) {
	_, address := start(t, 1<<30)
	client := dial(address)
	defer client.Close()
	body := append(bytes.Repeat([]byte(" "), 3<<20), "{}"...)
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() {
			if _, err := must(client.DoAction(t.Context(), &arrowflight.Action{Type: "ls", Body: body})).Recv(); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
}

func TestHealthTellsOfADrainAndDoesNotHoldItUp(t *testing.T) {
	server, address := serve(t, t.TempDir(), flight.Config{Memory: 1 << 30})
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	client := health.NewHealthClient(conn)
	if _, err := client.Check(t.Context(), &health.HealthCheckRequest{Service: "other"}); status.Code(err) != codes.NotFound {
		t.Error(err)
	}
	watch := must(client.Watch(t.Context(), &health.HealthCheckRequest{Service: "arrow.flight.protocol.FlightService"}))
	checked, before := must(client.Check(t.Context(), &health.HealthCheckRequest{})).Status, must(watch.Recv()).Status
	server.Shutdown(context.WithoutCancel(t.Context())) // with no limit
	after := must(watch.Recv()).Status
	if _, err := watch.Recv(); !errors.Is(err, io.EOF) || checked != before ||
		before != health.HealthCheckResponse_SERVING || after != health.HealthCheckResponse_NOT_SERVING {
		t.Errorf("got %s, %s, %s and %v", checked, before, after, err)
	}
}
