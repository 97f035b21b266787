package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// address is the value of --listen.
type address struct{ network, name string }

func (a *address) String() string { return a.name }
func (a *address) Type() string   { return "ADDR" }

func (a *address) Set(flag string) (err error) {
	if path, ok := strings.CutPrefix(flag, "unix:"); ok && path != "" {
		a.network = "unix"
		a.name, err = filepath.Abs(path)
		return err
	}
	_, port, err := net.SplitHostPort(flag)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return errors.New("write HOST:PORT, as in 127.0.0.1:8815, or unix:PATH")
	}
	*a = address{"tcp", flag}
	return nil
}

func (a *address) listen(ctx context.Context) (net.Listener, error) {
	if a.network == "unix" {
		removeDeadSocket(ctx, a.name)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, a.network, a.name)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

// removeDeadSocket clears away what a killed server left behind.
func removeDeadSocket(ctx context.Context, path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if conn, err := new(net.Dialer).DialContext(ctx, "unix", path); err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path) // if this fails, so does listening
	}
}

// uriOf returns the location that a Flight client connects to.
func uriOf(listener net.Listener) string {
	if listener.Addr().Network() == "unix" {
		return "grpc+unix://" + listener.Addr().String()
	}
	return "grpc://" + listener.Addr().String()
}

func isPublic(listener net.Listener) bool {
	tcp, ok := listener.Addr().(*net.TCPAddr)
	return ok && !tcp.IP.IsLoopback()
}
