package integration

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/flightsrv/flightsrv/integration/internal/binary"
)

// TestScripts runs each script in three ways, which must all give the output that it expects.
func TestScripts(t *testing.T) {
	flightsrv := binary.Build(t)
	for _, way := range []string{"alone", "beside", "through"} { // a server
		t.Run(way, func(t *testing.T) {
			testscript.Run(t, testscript.Params{
				Dir:       "testdata",
				Condition: func(name string) (bool, error) { return name == way, nil },
				Setup: func(env *testscript.Env) error {
					cache := filepath.Join(env.WorkDir, ".cache")
					if err := os.Mkdir(cache, 0o700); err != nil {
						return err
					}
					env.Setenv("PATH", filepath.Dir(flightsrv)+string(os.PathListSeparator)+env.Getenv("PATH"))
					env.Setenv("TZ", "UTC")
					env.Setenv("FLIGHTSRV_DISK_DIR", filepath.Join(env.WorkDir, ".disk"))
					if way != "through" {
						env.Setenv("FLIGHTSRV_CACHE", cache)
					}
					if way == "alone" {
						return nil
					}
					server, err := binary.Serve(flightsrv, io.Discard, "--cache", cache, "--source-root", env.WorkDir, "--disk-dir", env.Getenv("FLIGHTSRV_DISK_DIR"))
					if env.Defer(server.Stop); way == "through" {
						env.Setenv("FLIGHTSRV_SERVER", "grpc://"+server.Address)
					}
					return err
				},
			})
		})
	}
}
