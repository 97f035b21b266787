// Package binary builds and runs flightsrv for the tests of Go clients.
package binary

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// ServeExample serves the sample in examples/ until the test ends, and returns the address.
func ServeExample(t *testing.T) string {
	t.Helper()
	_, file, _, _ := runtime.Caller(0)
	root, dir := filepath.Join(filepath.Dir(file), "../../.."), t.TempDir()
	build := exec.Command("go", "build", "-trimpath", "-o", dir, "./cmd/flightsrv")
	build.Dir, build.Env = root, append(build.Environ(), "CGO_ENABLED=0") // as make does, so nothing is compiled twice
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	server := exec.CommandContext(t.Context(), filepath.Join(dir, "flightsrv"), "serve", filepath.Join(root, "examples/figures.jsonl"),
		"--cache", filepath.Join(dir, "cache"), "--listen", "127.0.0.1:0")
	server.Stderr = t.Output()
	stdout, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	address, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on grpc://")
	if !ok {
		t.Fatalf("the server's first line is %q", line)
	}
	return address
}
