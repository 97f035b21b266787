package integration_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"
	flightgen "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/flightsrv/flightsrv/integration/internal/binary"
)

const readToken, writeToken, wrongToken = "secret-for-reading", "secret-for-writing", "secret-that-is-wrong"

// call makes a call with one message, and returns how it ended.
func call(ctx context.Context, conn *grpc.ClientConn, token, method string, message proto.Message) codes.Code {
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/arrow.flight.protocol.FlightService/"+method)
	if err == nil {
		_, _ = stream.SendMsg(message), stream.CloseSend() // RecvMsg tells
	}
	for err == nil {
		err = stream.RecvMsg(&emptypb.Empty{})
	}
	if errors.Is(err, io.EOF) {
		return codes.OK
	}
	return status.Code(err)
}

func fetch(t *testing.T, url, token string) int {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestEveryCallWithEveryToken(t *testing.T) {
	tokens, examples := filepath.Join(t.TempDir(), "tokens"), filepath.Join(binary.Root(), "examples")
	if err := os.WriteFile(tokens, []byte("read "+readToken+" trainer\nwrite "+writeToken+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	server, err := binary.Serve(binary.Build(t), &log, filepath.Join(examples, "figures.jsonl"),
		"--cache", t.TempDir(), "--source-root", examples, "--tokens", tokens, "--http", "127.0.0.1:0", "--log-level", "debug")
	if t.Cleanup(server.Stop); err != nil {
		t.Fatal(err)
	}
	conn, err := grpc.NewClient(server.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	const figures, sources, reads, writes = `{"dataset": "figures"}`, `{"sources": ["figures.jsonl"]}`, false, true
	command := func(body string) *flight.FlightDescriptor {
		return &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: []byte(body)}
	}
	action := func(name, body string) *flight.Action { return &flight.Action{Type: name, Body: []byte(body)} }
	tried := make(map[string]bool)
	for _, c := range []struct {
		method  string
		message proto.Message
		writes  bool
		allowed codes.Code // what a caller gets who may make the call
	}{
		{"Handshake", &flight.HandshakeRequest{}, reads, codes.OK},
		{"ListFlights", &flight.Criteria{}, reads, codes.OK},
		{"ListActions", &flight.Empty{}, reads, codes.OK},
		{"GetFlightInfo", command(figures), reads, codes.OK},
		{"GetSchema", command(figures), reads, codes.OK},
		{"DoGet", &flight.Ticket{Ticket: []byte(figures)}, reads, codes.OK},
		{"PollFlightInfo", command(figures), reads, codes.OK},
		{"PollFlightInfo", command(`{"job": "none"}`), reads, codes.NotFound},
		{"PollFlightInfo", command(sources), writes, codes.OK},
		{"DoPut", &flight.FlightData{FlightDescriptor: command("{}")}, writes, codes.InvalidArgument},
		{"DoExchange", &flight.FlightData{FlightDescriptor: command("{}")}, writes, codes.InvalidArgument},
		{"DoAction", action("inspect", figures), reads, codes.OK},
		{"DoAction", action("files", figures), reads, codes.OK},
		{"DoAction", action("preload", figures), reads, codes.OK},
		{"DoAction", action("hold", ""), reads, codes.InvalidArgument},
		{"DoAction", action("release", ""), reads, codes.InvalidArgument},
		{"DoAction", action("classes", ""), reads, codes.InvalidArgument},
		{"DoAction", action("ls", ""), reads, codes.OK},
		{"DoAction", action("jobs", ""), reads, codes.OK},
		{"DoAction", action("replicas", ""), reads, codes.OK},
		{"DoAction", action("formats", ""), reads, codes.OK},
		{"DoAction", action("version", ""), reads, codes.OK},
		{"DoAction", action("warm", sources), writes, codes.OK},
		{"DoAction", action("lookup", `{"fingerprint": "none"}`), writes, codes.NotFound},
		{"DoAction", action("cancel", `{"job": "none"}`), writes, codes.NotFound},
		{"DoAction", action("CancelFlightInfo", ""), writes, codes.InvalidArgument},
		{"DoAction", action("begin", ""), writes, codes.OK},
		{"DoAction", action("renew", ""), writes, codes.InvalidArgument},
		{"DoAction", action("commit", ""), writes, codes.InvalidArgument},
		{"DoAction", action("rewrite", ""), writes, codes.InvalidArgument},
		{"DoAction", action("end", ""), writes, codes.InvalidArgument},
		{"DoAction", action("map", ""), reads, codes.InvalidArgument},
		{"DoAction", action("pieces", ""), reads, codes.InvalidArgument},
		{"DoAction", action("claim", ""), writes, codes.InvalidArgument},
		{"DoAction", action("pin", figures), writes, codes.OK},
		{"DoAction", action("unpin", figures), writes, codes.OK},
		{"DoAction", action("verify", ""), writes, codes.OK},
		{"DoAction", action("gc", ""), writes, codes.OK},
		{"DoAction", action("rm", figures), writes, codes.OK}, // it fails if a refused one went through
	} {
		name := c.method
		if a, ok := c.message.(*flight.Action); ok {
			tried[a.Type], name = true, a.Type
		}
		tried[c.method] = true
		asReader := c.allowed
		if c.writes {
			asReader = codes.PermissionDenied
		}
		for _, as := range []struct {
			token string
			want  codes.Code
		}{{"", codes.Unauthenticated}, {wrongToken, codes.Unauthenticated}, {readToken, asReader}, {writeToken, c.allowed}} {
			if got := call(t.Context(), conn, as.token, c.method, c.message); got != as.want {
				t.Errorf("%s with the token %q: got %s, want %s", name, as.token, got, as.want)
			}
		}
	}
	for _, path := range []string{"/", "/metrics"} {
		for token, want := range map[string]int{"": 401, wrongToken: 401, readToken: 200, writeToken: 200} {
			if got := fetch(t, server.Page+path, token); got != want {
				t.Errorf("%s with the token %q: got %d, want %d", path, token, got, want)
			}
		}
	}

	for _, name := range everyCall(t, conn) {
		if !tried[name] {
			t.Errorf("the table lacks %s", name)
		}
	}
	if server.Stop(); strings.Contains(log.String(), "secret-") || !strings.Contains(log.String(), "caller=trainer") {
		t.Errorf("the log must name callers, and hold no token:\n%s", &log)
	}
}

func everyCall(t *testing.T, conn *grpc.ClientConn) (names []string) {
	for _, m := range flightgen.FlightService_ServiceDesc.Methods {
		names = append(names, m.MethodName)
	}
	for _, s := range flightgen.FlightService_ServiceDesc.Streams {
		names = append(names, s.StreamName)
	}
	actions, err := flight.NewClientFromConn(conn, nil).ListActions(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+readToken), &flight.Empty{})
	for err == nil {
		var a *flight.ActionType
		if a, err = actions.Recv(); err == nil {
			names = append(names, a.Type)
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return names
}
