package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/cmd/flightsrv/internal/readflags"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
	"github.com/flightsrv/flightsrv/protocol"
)

const minMemory = 32 << 20

// conversionFlags holds the flags that warm and serve share.
type conversionFlags struct {
	options client.WarmOptions
	memory  int64
	reading *pflag.FlagSet

	databases []string // checked later, since pflag's errors would quote a password
}

func (c *conversionFlags) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&c.options.Name, "name", "", "the dataset's `NAME` (default the first source's base name)")
	flags.BoolVar(&c.options.Force, "force", false, "move the name even to an empty dataset, or to changed types under unchanged options")
	flags.Func("shape", "declare a shape, as `COL=28,28` or COL=?,5; repeatable", c.addShape)
	flags.StringVar(&c.options.DType, "dtype", "", "cast all floats to `TYPE`: float16, float32 or float64")
	flags.StringVar(&c.options.Compression, "compression", "", "store the dataset with `CODEC`: zstd, which trades speed for space, or none")
	c.addProcessFlags(flags)
	c.reading = readflags.New(&c.options.Reading)
	flags.AddFlagSet(c.reading)
	_ = command.RegisterFlagCompletionFunc("dtype",
		cobra.FixedCompletions([]string{"float16", "float32", "float64"}, cobra.ShellCompDirectiveNoFileComp))
	_ = command.RegisterFlagCompletionFunc("compression", cobra.FixedCompletions([]string{"zstd", "none"}, cobra.ShellCompDirectiveNoFileComp))
}

// addProcessFlags adds the flags that hold for all conversions of the process.
func (c *conversionFlags) addProcessFlags(flags *pflag.FlagSet) {
	sizeFlag(flags, &c.memory, minMemory, "memory", "the `SIZE` of memory to allocate, such as 512MiB (default a quarter of the RAM)")
	flags.StringArrayVar(&c.databases, "connection", nil, "let the source sql:NAME stand for a database, as `NAME=postgresql://…`; repeatable")
}

func (a *app) applyProcessFlags(c conversionFlags) (err error) {
	if a.connections, err = convert.NewConnections(c.databases); err != nil {
		return fault.Invalid.Errorf("--connection: %w", err)
	}
	a.memory = cmp.Or(c.memory, defaultMemory())
	limitMemory(a.memory)
	return nil
}

// accept checks the flags, and sets the memory limit of the process.
func (a *app) accept(c conversionFlags, command *cobra.Command, sources []string) error {
	ofSources := []string{"name", "shape", "dtype", "compression"}
	c.reading.VisitAll(func(f *pflag.Flag) { ofSources = append(ofSources, f.Name) })
	for _, flag := range ofSources {
		if len(sources) == 0 && wasTyped(command.Flags(), flag) {
			return fmt.Errorf("--%s applies to a SOURCE, and none is given; in a list, it belongs to an entry", flag)
		}
	}
	if err := a.applyProcessFlags(c); err != nil {
		return err
	}
	return convert.Options{Name: c.options.Name, DType: c.options.DType, Compression: c.options.Compression, Reading: c.options.Reading}.Check()
}

func (c *conversionFlags) addShape(flag string) error {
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

func defaultMemory() int64 { return max(machine.RAM()/4, minMemory) }
