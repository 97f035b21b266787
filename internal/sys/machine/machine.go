// Package machine describes the host that this process runs on.
package machine

import (
	"github.com/KimMachineGun/automemlimit/memlimit"
)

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
