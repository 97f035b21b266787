package flight

import (
	"bufio"
	"cmp"
	"net"
	"sync"

	"google.golang.org/grpc/credentials"
)

// joinedRecords is TLS that sends many records in one system call. crypto/tls makes a call for each record of
// 16 KiB, which costs more than encrypting it.
type joinedRecords struct {
	credentials.TransportCredentials
	buffers *sync.Pool // a connection holds one only while it writes
}

func joinRecords(tls credentials.TransportCredentials, bufferSize int) joinedRecords {
	return joinedRecords{tls, &sync.Pool{New: func() any { return bufio.NewWriterSize(nil, bufferSize) }}}
}

func (j joinedRecords) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	records := &recordConn{Conn: raw}
	conn, info, err := j.TransportCredentials.ServerHandshake(records)
	if err != nil {
		return nil, nil, err
	}
	return &plaintextConn{Conn: conn, records: records, buffers: j.buffers}, info, nil
}

// plaintextConn lies above TLS. All the records of a Write have been sent when it returns.
type plaintextConn struct {
	net.Conn
	records *recordConn
	buffers *sync.Pool
	writing sync.Mutex
}

func (c *plaintextConn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	buffer := c.buffers.Get().(*bufio.Writer)
	defer c.buffers.Put(buffer)
	c.records.collect(buffer)
	n, err := c.Conn.Write(p)
	return n, cmp.Or(err, c.records.flush())
}

// Close interrupts a Write, as that of crypto/tls does. TLS's closing alert would wait behind it.
func (c *plaintextConn) Close() error {
	if !c.writing.TryLock() {
		return c.records.Close()
	}
	defer c.writing.Unlock()
	return c.Conn.Close()
}

// recordConn lies below TLS.
type recordConn struct {
	net.Conn
	mu     sync.Mutex    // TLS may also write during a Read
	buffer *bufio.Writer // nil unless it is collecting
}

func (c *recordConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buffer == nil {
		return c.Conn.Write(p)
	}
	return c.buffer.Write(p)
}

func (c *recordConn) collect(into *bufio.Writer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	into.Reset(c.Conn)
	c.buffer = into
}

func (c *recordConn) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.buffer.Flush()
	c.buffer.Reset(nil)
	c.buffer = nil
	return err
}
