package convert

import (
	"io"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

// A source may never end, so what it writes is limited by the space that stays free. The limits are shares of that
// space, so several such sources at once still leave some to the disk's other users.
const (
	maxUsedPerFree = 9         // a source stops when it has taken nine tenths of the space
	roomCheckBytes = 256 << 10 // are written between two checks
)

// checkRoom fails if a source that has taken some bytes of a disk leaves too few free.
func checkRoom(used, free int64) error {
	if free == 0 || used/maxUsedPerFree <= free { // some file systems report no space at all
		return nil
	}
	return fault.DiskFull.Errorf("it has not ended after %s, and the disk has only %s left; if it does end, make room, or use a larger disk",
		display.Size(used), display.Size(free))
}

// checkScratch is checkRoom for the copy of a source of unknown length, whose parts will need about as much again.
func (c *Converter) checkScratch(used, free int64) error {
	_, limit := c.cache.CopyDir()
	switch {
	case limit == 0 && free > 0 && used > free:
		return fault.DiskFull.Errorf("it has not ended after %s, which is half of the disk's free space; if it does end, make room, or allow more with %s",
			display.Size(used), fault.Setting("disk"))
	case limit > 0 && used > limit:
		return fault.DiskFull.Errorf("it has not ended after %s; if it does end, raise %s", display.Size(limit), fault.Setting("disk"))
	}
	return checkRoom(used, free)
}

// roomMeter calls check as a source's bytes are staged. As a Writer it only counts them.
type roomMeter struct {
	dir           string
	check         func(used, free int64) error
	used, checked int64
}

func (c *Converter) newRoomMeter(check func(used, free int64) error) *roomMeter {
	return &roomMeter{dir: c.cache.StagingDisk(), check: check}
}

func (m *roomMeter) add(bytes int64) error {
	if m.used += bytes; m.used-m.checked < roomCheckBytes {
		return nil
	}
	m.checked = m.used
	return m.check(m.used, machine.FreeDisk(m.dir))
}

func (m *roomMeter) Write(p []byte) (int, error) { return len(p), m.add(int64(len(p))) }

// limited returns a writer to a staged file that fails before the disk is full.
func (c *Converter) limited(staged io.Writer) io.Writer {
	return io.MultiWriter(c.newRoomMeter(checkRoom), staged)
}

// newUploadMeter returns a meter of an upload's batches. Their parts may be compressed, or be in a bucket, so they
// count only as far as the free space has shrunk.
func (c *Converter) newUploadMeter() *roomMeter {
	initial := machine.FreeDisk(c.cache.StagingDisk())
	return c.newRoomMeter(func(received, free int64) error { return checkRoom(min(maxUsedPerFree*received, initial-free), free) })
}
