package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// shardColumn is added to a step that is shown for several shards.
const shardColumn = "_shard"

// head holds what the command was asked for.
type head struct {
	request    client.Request
	rows, step int64
	replays    bool // it shows a step, and not the first rows
	oneShard   bool
}

func (a *app) headCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "head DATASET",
		Short: "Print a dataset's first rows, or the rows of a step",
		Long: `Print a dataset's first rows, in stored order. Long axes and long text are cut.
With --json, every value is printed in full.

With --epoch, --seed, --step or --request, the rows come as a trainer gets them. --step
prints that step of every shard, and reads no earlier one.`,
		Example: `  flightsrv head digits -n 2 --columns pixels,label
  flightsrv head digits --filter 'label == 3' --row-index
  flightsrv head digits --epoch 3 --step 12 --batch-size 32 --shards 4
  flightsrv head --request @request.json --epoch 3 --step 1200`,
		Args:              argCount(0, 1, "one DATASET"),
		ValidArgsFunction: a.completeDataset,
	}
	var h head
	flags := command.Flags()
	flags.Int64VarP(&h.rows, "rows", "n", 5, "print the first `N` rows; of a --step, the default is all")
	flags.Int64Var(&h.step, "step", 0, "print the batches of step `N`, counted from 0 in its epoch")
	flags.StringSlice("columns", nil, "print only these `COLUMNS`, in this order")
	flags.String("filter", "", "print only rows of which `EXPRESSION` is true")
	flags.Bool("row-index", false, "add each row's index in the dataset, as "+protocol.RowColumn)
	flags.Uint64("epoch", 0, "shuffle as in epoch `N`")
	flags.Uint64("seed", 0, "shuffle with the seed `N`")
	flags.Int("batch-size", 0, "the trainer's batch size, `N` rows for each shard")
	flags.Int("shards", 0, "the number of trainers, `N`")
	flags.Int("shard", 0, "print only shard `N`")
	flags.String("remainder", "", "`HOW` the epoch ends: repeat, spread, drop, mask or exact; Python's readers use spread")
	flags.String("request", "", "the other keys of the trainer's request, as `JSON` or @FILE")
	_ = command.RegisterFlagCompletionFunc("columns", a.completeColumn)
	command.PreRunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 && !flags.Changed("request") {
			return argCount(1, 1, "one DATASET")(command, args)
		}
		return h.accept(flags, args)
	}
	return a.withClient(command, func(ctx context.Context, c *client.Client, _ []string) error {
		plan, err := c.Plan(ctx, h.request)
		if err != nil {
			return err
		}
		var s sample
		for _, field := range plan.Schema.Fields() {
			s.columns = append(s.columns, field.Name)
		}
		if !h.replays {
			err = h.firstRows(ctx, c, plan, &s)
		} else if err = h.replay(ctx, c, plan, &s); h.request.BatchSize == 0 && h.request.MaxTokens == nil {
			fmt.Fprintf(a.stderr, "warning: these are batches of %d rows, the server's default; give the trainer's --batch-size\n", plan.Request.BatchSize)
		}
		if err != nil {
			return err
		}
		s.rows = s.rows[:min(int64(len(s.rows)), h.rows)]
		return s.write(a.stdout, a.asJSON)
	})
}

// accept merges the flags into the keys of --request, and checks the result as a server would.
func (h *head) accept(flags *pflag.FlagSet, args []string) error {
	if h.rows < 0 {
		return errors.New("--rows cannot be negative; give the number of rows to print")
	} else if h.step < 0 {
		return errors.New("--step cannot be negative; steps count from 0")
	}
	keys, err := readRequest(flags.Lookup("request").Value.String())
	if err != nil {
		return err
	}
	delete(keys, "batches")
	set := func(key string, value any) { keys[key], _ = json.Marshal(value) } // none of them can fail
	if isTicket := keys["dataset"] != nil || keys["mix"] != nil; isTicket && keys["order"] == nil {
		set("order", 1) // as DoGet would take it
	}
	if len(args) > 0 {
		set("dataset", args[0])
	}
	flags.Visit(func(f *pflag.Flag) {
		switch key := strings.ReplaceAll(f.Name, "-", "_"); key {
		case "epoch", "seed", "batch_size", "shards", "shard", "row_index":
			keys[key] = json.RawMessage(f.Value.String())
		case "filter", "remainder":
			set(key, f.Value.String())
		case "columns":
			set(key, f.Value.(pflag.SliceValue).GetSlice())
		}
	})
	if h.replays = flags.Changed("step"); h.replays && !flags.Changed("rows") {
		h.rows = math.MaxInt64
	} else if !h.replays && !flags.Changed("epoch") && !flags.Changed("seed") && !flags.Changed("request") {
		set("shuffle", false)
	}
	_, h.oneShard = keys["shard"]
	whole, _ := json.Marshal(keys)
	h.request, err = protocol.ParseRequest(whole)
	if resume := h.request.Resume; resume != nil && resume.Epoch < h.request.Epoch {
		h.request.Resume = nil // the trainer began the later epochs at their start
	}
	return err
}

func readRequest(flag string) (keys map[string]json.RawMessage, err error) {
	text := []byte(flag)
	if path, isFile := strings.CutPrefix(flag, "@"); isFile {
		if text, err = os.ReadFile(path); err != nil {
			return nil, fmt.Errorf("--request: %w", err)
		}
	} else if flag == "" {
		text = []byte("{}")
	}
	if json.Unmarshal(text, &keys) != nil || keys == nil {
		return nil, fmt.Errorf(`--request %.60q is no JSON object; write one such as '{"balance": "label"}', or @ and the name of a file`, flag)
	}
	return keys, nil
}

func (h *head) firstRows(ctx context.Context, c *client.Client, plan client.Plan, s *sample) error {
	if h.rows == 0 {
		return nil
	}
	r := plan.Request
	if r.MaxTokens == nil && h.request.BatchSize == 0 {
		r.BatchSize = int(min(int64(r.BatchSize), h.rows))
	}
	r.Batches.Count = new((h.rows-1)/int64(max(r.BatchSize, 1)) + 1)
	return h.read(ctx, c, r, s)
}

// read adds a request's rows to a sample, until that has enough.
func (h *head) read(ctx context.Context, c *client.Client, r client.Request, s *sample) error {
	for batch, err := range c.Batches(ctx, r) {
		if err == nil {
			err = s.add(batch)
		}
		if err != nil || int64(len(s.rows)) >= h.rows {
			return err
		}
	}
	return nil
}

func (h *head) replay(ctx context.Context, c *client.Client, plan client.Plan, s *sample) error {
	r, first := plan.Request, int64(0)
	if r.Resume != nil {
		first = r.Resume.Step
	}
	if h.step < first {
		return fault.Invalid.Errorf(`step %d lies before the request's "resume", which is at step %d; give the request that the trainer had then`, h.step, first)
	} else if h.step >= first+plan.Steps {
		return fault.Invalid.Errorf("epoch %d has no step %d: it has %d, counted from 0; check --batch-size and --shards", r.Epoch, h.step, first+plan.Steps)
	}
	r.Batches = client.Batches{Start: h.step - first, Count: new(int64(1))}
	shard, end, labelled := r.Shard, r.Shard+1, !h.oneShard && r.Shards > 1
	if labelled {
		end, s.columns = r.Shards, append(s.columns, shardColumn)
	}
	for ; shard < end && int64(len(s.rows)) < h.rows; shard++ {
		before := len(s.rows)
		r.Shard = shard
		if err := h.read(ctx, c, r, s); err != nil {
			return err
		}
		for i := before; i < len(s.rows) && labelled; i++ {
			s.rows[i] = append(s.rows[i], cellOf(shard))
		}
	}
	return nil
}

func cellOf(n int) client.Tensor {
	b := array.NewInt64Builder(memory.DefaultAllocator)
	b.Append(int64(n))
	column, _ := client.NewTensor(arrow.Field{Type: b.Type()}, b.NewArray()) // integers always make one
	cell, _ := column.At(0)
	return cell
}
