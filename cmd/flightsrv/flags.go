package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/machine"
	"github.com/flightsrv/flightsrv/protocol"
)

const minMemory = 32 << 20

// conversion holds the flags that warm and serve share.
type conversion struct {
	options client.WarmOptions
	memory  int64
}

func (c *conversion) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&c.options.Name, "name", "", "the dataset's `NAME` (default the first source's base name)")
	flags.Func("shape", "declare a shape, as `COL=28,28` or COL=?,5; repeatable", c.addShape)
	flags.StringVar(&c.options.DType, "dtype", "", "cast all floats to `TYPE`: float16, float32 or float64")
	flags.Func("memory", "the `SIZE` of memory to allocate, such as 512MiB (default a quarter of the RAM)", c.setMemory)
	_ = command.RegisterFlagCompletionFunc("dtype",
		cobra.FixedCompletions([]string{"float16", "float32", "float64"}, cobra.ShellCompDirectiveNoFileComp))
}

// accept checks the flags, and puts the process on its budget.
func (a *app) accept(c conversion, command *cobra.Command, sources []string) error {
	for _, flag := range []string{"name", "shape", "dtype"} {
		if len(sources) == 0 && command.Flags().Changed(flag) {
			return fmt.Errorf("--%s applies to a SOURCE, and none is given; in a list, it belongs to an entry", flag)
		}
	}
	a.memory = cmp.Or(c.memory, defaultMemory())
	debug.SetMemoryLimit(a.memory)
	return convert.Options{Name: c.options.Name, DType: c.options.DType}.Check()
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

func defaultMemory() int64 { return max(machine.RAM()/4, minMemory) }
