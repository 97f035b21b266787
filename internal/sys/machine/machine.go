// Package machine describes the host that this process runs on.
package machine

import (
	"cmp"
	"os"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// KernelID identifies the running kernel. Its processes see each other's locks, even on a network file
// system that is mounted without locking. A host name would not do: clones share one, and containers do not.
func KernelID() string {
	name, _ := os.Hostname()
	return cmp.Or(bootID(), name)
}

// RAM returns the machine's memory in bytes, or the cgroup's limit if that is less.
func RAM() int64 {
	total, err := memlimit.FromSystem()
	if err != nil {
		total = 4 << 30
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return int64(total)
}
