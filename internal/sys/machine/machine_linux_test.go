package machine

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestANetworkFileSystemIsMeasuredInFragments(t *testing.T) {
	nfs := unix.Statfs_t{Type: unix.NFS_SUPER_MAGIC, Bavail: 10, Bsize: 1 << 20, Frsize: 4096}
	if got := freeBytes(nfs); got != 40960 || isLocal(nfs) {
		t.Errorf("%d bytes are free, and it is local: %v", got, isLocal(nfs))
	}
}
