package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"time"
)

// What the sender sends from.
const (
	wholeTable = iota // as many different bytes as the dataset has, held in RAM
	oneBuffer         // one batch again and again, which stays in the processor's cache
)

type order struct{ From, Size, Batch int64 }

// rawTCP is a connection to a sender in another process, as the server is.
type rawTCP struct {
	sender *exec.Cmd
	conn   net.Conn
	size   int64
	buffer []byte
}

func dialSender(size, batch int64) (*rawTCP, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	r := &rawTCP{sender: exec.Command(os.Args[0], "-send"), size: size, buffer: make([]byte, batch)}
	r.sender.Stdin, r.sender.Stderr = socket, os.Stderr
	if err = r.sender.Start(); err == nil {
		r.conn, err = net.Dial("tcp", listener.Addr().String())
	}
	return r, err
}

func (r *rawTCP) receive(from int64) (time.Duration, error) {
	began, batch := time.Now(), int64(len(r.buffer))
	err := binary.Write(r.conn, binary.LittleEndian, order{from, r.size, batch})
	for left := r.size; left > 0 && err == nil; left -= batch {
		_, err = io.ReadFull(r.conn, r.buffer[:min(left, batch)])
	}
	return time.Since(began), err
}

func (r *rawTCP) close() {
	_ = r.conn.Close()
	_ = r.sender.Wait()
}

// send fills orders on the listener that is its stdin, until the receiver hangs up.
func send() error {
	listener, err := net.FileListener(os.Stdin)
	if err != nil {
		return err
	}
	conn, err := listener.Accept()
	var table []byte
	for err == nil {
		var o order
		if err = binary.Read(conn, binary.LittleEndian, &o); errors.Is(err, io.EOF) {
			return nil
		}
		if table == nil {
			table = bytes.Repeat([]byte{1}, int(o.Size))
		}
		for sent := int64(0); sent < o.Size && err == nil; sent += o.Batch {
			at := sent
			if o.From == oneBuffer {
				at = 0
			}
			_, err = conn.Write(table[at:][:min(o.Batch, o.Size-sent)])
		}
	}
	return err
}
