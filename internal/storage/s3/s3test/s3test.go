// Package s3test starts S3 servers for tests, real or mocked, on loopback.
package s3test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Bucket exists, and is empty at first.
const Bucket = "bucket"

// Start returns the endpoint of a MinIO that ends with the test.
func Start(t *testing.T) (endpoint string) {
	t.Helper()
	address, data := reserveAddress(t), t.TempDir()
	if err := os.Mkdir(filepath.Join(data, Bucket), 0o777); err != nil {
		t.Fatal(err)
	}
	confine(t, "http://"+address)

	server := exec.Command(minio(), "server", "--quiet", "--address", address, "--certs-dir", t.TempDir(), data)
	server.Env = []string{"MINIO_ROOT_USER=dummy", "MINIO_ROOT_PASSWORD=dummy-secret", "MINIO_BROWSER=off", "MINIO_UPDATE=off", "HOME=" + t.TempDir()}
	if err := server.Start(); err != nil {
		t.Fatalf("%v; make test installs MinIO", err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if r, err := http.Get("http://" + address + "/minio/health/cluster"); err == nil && r.Body.Close() == nil && r.StatusCode == http.StatusOK {
			return "http://" + address
		}
	}
	t.Fatal("MinIO did not start")
	return ""
}

// minio prefers the checkout's own to one on the PATH. A test runs in its package's folder.
func minio() string {
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			own, _ := exec.LookPath(filepath.Join(dir, ".env/bin/minio"))
			return cmp.Or(own, "minio")
		}
	}
	return "minio"
}

// confine sets the environment, so that the SDK has dummy credentials and looks for nothing elsewhere.
func confine(t *testing.T, endpoint string) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret", "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": endpoint, "AWS_REGION": "us-east-1",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
}

// Mock returns an endpoint at which handle gives all the answers.
func Mock(t *testing.T, handle http.HandlerFunc) (endpoint string) {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	confine(t, server.URL)
	return server.URL
}

// Proxy returns an endpoint at which handle sees each request, and may pass it on to the server.
func Proxy(t *testing.T, endpoint string, handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) string {
	t.Helper()
	target, err := url.Parse(endpoint)
	if err != nil {
		t.Fatal(err)
	}
	server := httputil.NewSingleHostReverseProxy(target) // it keeps the Host header, which is signed
	server.ErrorLog = log.New(io.Discard, "", 0)
	return Mock(t, func(w http.ResponseWriter, r *http.Request) { handle(w, r, server) })
}

// reserveAddress binds a loopback port until the test ends, so that the kernel gives it to no other socket.
// Nothing listens on it, so MinIO can bind it too. macOS allows that only if the first bind is a wildcard.
func reserveAddress(t *testing.T) string {
	address := &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}
	if runtime.GOOS == "darwin" {
		address = &unix.SockaddrInet4{}
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Close(fd) })
	bindErr := errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, address))
	bound, err := unix.Getsockname(fd)
	if err := errors.Join(bindErr, err); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint("127.0.0.1:", bound.(*unix.SockaddrInet4).Port)
}
