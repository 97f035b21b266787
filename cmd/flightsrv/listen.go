package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/flightsrv/flightsrv/internal/wire/dial"
)

// address is the value of --listen or --http.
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

// listen opens the address. If unsafe is not nil, an address beyond loopback fails with it, before a port is bound.
func (a *address) listen(ctx context.Context, flag string, unsafe error) (net.Listener, error) {
	if a.network == "unix" {
		removeDeadSocket(ctx, a.name)
	}
	var refusal error
	config := net.ListenConfig{Control: func(network, resolved string, _ syscall.RawConn) error {
		if at, _ := netip.ParseAddrPort(resolved); network != "unix" && !at.Addr().IsLoopback() && unsafe != nil {
			refusal = fmt.Errorf("--%s %s is beyond loopback, %w", flag, a.name, unsafe)
		}
		return refusal
	}}
	listener, err := config.Listen(ctx, a.network, a.name)
	if err != nil {
		return nil, cmp.Or(refusal, fmt.Errorf("%w; choose another address with --%s", err, flag))
	}
	return listener, nil
}

// removeDeadSocket deletes the socket that a killed server has left.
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

// uriOf returns where a client connects, given the schemes of a protocol without TLS and with it.
func uriOf(listener net.Listener, plain, secure string, hasTLS bool) string {
	switch {
	case listener.Addr().Network() == "unix":
		plain += "+unix"
	case hasTLS:
		plain = secure
	}
	return dial.Address{Scheme: plain, Place: listener.Addr().String()}.String()
}

func isPublic(listener net.Listener) bool {
	tcp, ok := listener.Addr().(*net.TCPAddr)
	return ok && !tcp.IP.IsLoopback()
}
