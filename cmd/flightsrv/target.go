package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/cache"
)

// minDisk holds two blocks, with room to spare.
const minDisk = 32 << 20

// target is where a command acts: through server if that is not empty, and otherwise on cache directly.
type target struct {
	cache, server string
	wait          time.Duration
	outageWait    *time.Duration // nil for the default
	options       cache.Options
	isDefault     bool // the cache is the default one
	mustExist     bool // the command would otherwise succeed on a mistyped path
}

func (p *target) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&p.cache, "cache", "",
		"the cache, as a path, or a `URL` with file:, s3://, gs:// or az:// (default $FLIGHTSRV_CACHE, else the user's cache directory)")
	endpointFlag(flags, &p.options.S3Endpoint, "s3-endpoint", "the `URL` of an S3 store other than Amazon's (default $AWS_ENDPOINT_URL)")
	endpointFlag(flags, &p.options.GCSEndpoint, "gcs-endpoint", "the `URL` of a Cloud Storage other than Google's public one (default $STORAGE_EMULATOR_HOST)")
	endpointFlag(flags, &p.options.AzureEndpoint, "azure-endpoint", "the `URL` of the Azure account's blob service (default from the account's name)")
	sizeFlag(flags, &p.options.Disk, minDisk, "disk", "the `SIZE` of local copies of what is in a bucket, compressed or kept by rows (default half of the free space)")
	flags.StringVar(&p.options.DiskDir, "disk-dir", "", "the `FOLDER` for those copies (default in the user's cache directory)")
	durationFlag(flags, &p.outageWait, "outage-wait", "the `TIME` for which a conversion or a stock client's stream waits for a store that fails, or for room for copies (default 30m)")
	_ = root.MarkPersistentFlagDirname("cache")
	_ = root.MarkPersistentFlagDirname("disk-dir")
}

// open opens the cache, for a server or else for one command.
func (p *target) open(ctx context.Context, log *slog.Logger, brief bool) (*cache.Cache, error) {
	o := p.options
	o.Log, o.NoGrace = log, brief
	c, err := cache.Open(ctx, p.cache, o)
	if err == nil && p.mustExist && !p.isDefault {
		err = c.CheckExists(ctx)
	}
	return c, err
}

// resolve fills in the cache or the server from the environment, unless either flag is given.
func (p *target) resolve(command *cobra.Command) error {
	flags := command.Flags()
	switch {
	case flags.Changed("cache") && flags.Changed("server"):
		return errors.New("give --server or --cache, not both: a server has a cache of its own")
	case flags.Changed("server") && p.server == "":
		return errors.New("--server is empty; write grpc://HOST:PORT, or leave it out")
	case flags.Changed("cache"), flags.Changed("server"):
		return nil
	case flags.Lookup("server") != nil:
		p.server = os.Getenv("FLIGHTSRV_SERVER")
	}
	if p.cache = os.Getenv("FLIGHTSRV_CACHE"); p.cache != "" || p.server != "" {
		return nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return fmt.Errorf("%w; name a cache with --cache or FLIGHTSRV_CACHE", err)
	}
	p.cache, p.isDefault = filepath.Join(dir, "flightsrv"), true
	return nil
}
