// Package machine tells what this process runs on, and what it was built from.
package machine

import (
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/protocol"
)

// release is also the version of the Python package. A test holds them equal.
const release = "0.1.0"

// Version identifies this build.
func Version() protocol.Version {
	v := protocol.Version{Version: release, CacheFormat: cache.Format, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				v.Commit = s.Value
			}
		}
	}
	return v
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
