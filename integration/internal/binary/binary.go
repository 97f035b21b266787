// Package binary builds and runs flightsrv for the tests of Go clients and for the scripts.
package binary

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Root returns the top of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "../../..")
}

// Build returns the path of a new binary.
func Build(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	build := exec.Command("go", "build", "-trimpath", "-o", dir, "./cmd/flightsrv")
	build.Dir, build.Env = Root(), append(build.Environ(), "CGO_ENABLED=0") // as make does, so nothing is compiled twice
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(dir, "flightsrv")
}

// Serve starts a server on a loopback port, and returns its address and the function that ends it.
func Serve(binary string, log io.Writer, args ...string) (address string, stop func(), _ error) {
	ctx, kill := context.WithCancel(context.Background())
	server := exec.CommandContext(ctx, binary, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	server.Stderr = log
	stop = func() {
		kill()
		_ = server.Wait()
	}
	stdout, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return "", stop, err
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	address, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on grpc://")
	if !ok {
		return "", stop, fmt.Errorf("the server's first line is %q", line)
	}
	return address, stop, nil
}

// ServeExample serves the sample in examples/ until the test ends, and returns the address.
func ServeExample(t *testing.T) string {
	t.Helper()
	examples := filepath.Join(Root(), "examples")
	address, stop, err := Serve(Build(t), t.Output(), filepath.Join(examples, "figures.jsonl"), "--cache", t.TempDir(), "--source-root", examples)
	if t.Cleanup(stop); err != nil {
		t.Fatal(err)
	}
	return address
}
