// Package version identifies this build.
package version

import (
	"runtime"
	"runtime/debug"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/protocol"
)

// release is also the version of the Python package. A test checks that they are equal.
const release = "0.1.0"

// Current returns the release, the commit and the platform.
func Current() protocol.Version {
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
