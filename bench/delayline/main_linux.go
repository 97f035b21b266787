// Delayline makes two network interfaces, and passes each one's packets to the other after a delay.
// It does the job of netem, which many virtual machines' kernels lack. It ends when its input does.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxPacket = 1 << 16
	maxQueued = 4096 // packets, which is more than TCP's largest window holds
)

type packet struct {
	data []byte
	due  time.Time
}

func main() {
	delay := flag.Duration("delay", 2*time.Millisecond, "in each direction")
	flag.Parse()
	near, far := openInterface("near"), openInterface("far")
	go forward(near, far, *delay)
	go forward(far, near, *delay)
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func openInterface(name string) int {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR, 0)
	check(err)
	request, err := unix.NewIfreq(name)
	check(err)
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	check(unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	return fd
}

func forward(from, to int, delay time.Duration) {
	queue, free := make(chan packet, maxQueued), make(chan []byte, maxQueued+2)
	go func() {
		for p := range queue {
			// Go's own timers may be a millisecond late.
			for wait := time.Until(p.due); wait > 0; wait = time.Until(p.due) {
				interval := unix.NsecToTimespec(int64(wait))
				_ = unix.Nanosleep(&interval, nil)
			}
			_, _ = unix.Write(to, p.data) // an interface that is down drops the packet
			free <- p.data[:maxPacket]
		}
	}()
	for {
		if len(free) == 0 {
			free <- make([]byte, maxPacket)
		}
		buffer := <-free
		n, err := unix.Read(from, buffer)
		check(err)
		queue <- packet{buffer[:n], time.Now().Add(delay)}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
