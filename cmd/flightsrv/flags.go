package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/protocol"
)

const minMemory = 32 << 20

// conversion holds the flags that warm and serve share.
type conversion struct {
	options convert.Options
	memory  int64
}

func (c *conversion) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&c.options.Name, "name", "", "the dataset's `NAME` (default the first source's base name)")
	flags.Func("shape", "declare a shape, as `COL=28,28` or COL=?,5; repeatable", c.addShape)
	flags.StringVar(&c.options.DType, "dtype", "", "cast all floats to `TYPE`: float16, float32 or float64")
	flags.Func("memory", "the `SIZE` of memory to allocate, such as 512MiB (default a quarter of the RAM)", c.setMemory)
	command.PreRunE = func(_ *cobra.Command, sources []string) error {
		if len(sources) == 0 && (flags.Changed("name") || flags.Changed("shape") || flags.Changed("dtype")) {
			return errors.New("--name, --shape and --dtype apply to a SOURCE, and none is given")
		}
		if c.memory == 0 {
			c.memory = defaultMemory()
		}
		debug.SetMemoryLimit(c.memory)
		return c.options.Check()
	}
}

func (c *conversion) addShape(flag string) error {
	at := strings.LastIndex(flag, "=")
	if at <= 0 {
		return errors.New("write COLUMN=DIMENSIONS, as in pixels=28,28")
	}
	column := flag[:at]
	shape, err := protocol.ParseShape(flag[at+1:])
	if err != nil {
		return err
	}
	if _, repeated := c.options.Shapes[column]; repeated {
		return fmt.Errorf("%q already has a shape; give it one", column)
	}
	if c.options.Shapes == nil {
		c.options.Shapes = make(map[string]protocol.Shape)
	}
	c.options.Shapes[column] = shape
	return nil
}

func (c *conversion) setMemory(flag string) error {
	bytes, err := humanize.ParseBytes(flag)
	if err != nil || bytes < minMemory || bytes > math.MaxInt64/16 {
		return fmt.Errorf("give a size of at least %dMiB, such as 512MiB or 4GiB", minMemory>>20)
	}
	c.memory = int64(bytes)
	return nil
}

func defaultMemory() int64 {
	total, err := memlimit.FromSystem()
	if err != nil {
		total = 4 << 30
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return max(int64(total/4), minMemory)
}

// convert warms sources with the whole budget, less the garbage collector's room to work.
func (a *app) convert(ctx context.Context, c *cache.Cache, sources []string, how conversion) (protocol.Description, error) {
	bar := newProgressBar(a.stderr)
	defer bar.clear()
	how.options.Progress = bar.show
	return convert.New(c, how.memory*3/4, a.log).Files(ctx, sources, how.options)
}
