package libsvm

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sort"
	"strconv"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
)

// row is one line, such as "1,3 qid:7 2:0.5 9:1 # a comment". Its indices ascend.
type row struct {
	labels   []float64
	hasQuery bool
	query    int64
	indices  []int32
	values   []float64
}

// isBlank is true for a lone space, which is a row only among rows with several labels.
func (r *row) isBlank() bool { return len(r.labels)+len(r.indices) == 0 && !r.hasQuery }

// eachRow calls fn with each row, which it may change, and with the fraction of the file that has been read.
// It calls skip for each broken line that is left out.
func eachRow(ctx context.Context, f source.File, rules *reading.Rules, skip func(cause error), fn func(r *row, done float64) error) error {
	text, err := chunk.Open(f.Local(), rules.Encoding)
	if err != nil {
		return err
	}
	defer text.File.Close()
	var r row
	number, skipped, hasRows := 0, *cmp.Or(rules.Skip, new(0)), false
	chunks := &chunk.Cutter{From: text, Next: chunk.Chunk{Line: 1, First: true, Noun: "line"}, Watch: func() chunk.Watcher { return chunk.WatchLines(false) }}
	cut := func(data string) int { return len(chunk.WholeLines(data, false)) }
	return chunks.Each(cut, func(c *chunk.Chunk) error {
		done, data := float64(text.File.Consumed())/float64(f.Size+1), c.Data
		if c.First {
			data = strings.TrimPrefix(data, chunk.BOM)
		}
		for line := range strings.Lines(lineEnds.Replace(data)) {
			content, _, _ := strings.Cut(line, "#")
			if number++; number <= skipped || (strings.TrimSpace(content) == "" && line != " \n") {
				continue
			}
			switch err := r.parse(content); {
			case err == nil:
			case rules.SkipsBadRows():
				skip(fmt.Errorf("line %d: %w", number, err))
				continue
			case hasRows:
				return fault.Errorf("line %d: %w; correct the line, or to leave out such lines, pass %s", number, err, fault.Option("on_error", "skip"))
			default:
				return fault.Errorf("line %d: %w; correct the line, or if the rows start below it, pass %s", number, err, fault.Option("skip", number))
			}
			hasRows = true
			if err := fn(&r, done); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (r *row) parse(line string) error {
	r.labels, r.indices, r.values, r.hasQuery = r.labels[:0], r.indices[:0], r.values[:0], false
	isFirst, isIndented := true, line[0] == ' ' || line[0] == '\t' // a row without labels starts with a space
	for word := range strings.FieldsSeq(line) {
		key, value, isPair := strings.Cut(word, ":")
		var err error
		switch {
		case isFirst && (!isPair || !isIndented):
			err = r.parseLabels(word)
		case key == "qid" && !r.hasQuery:
			if r.query, err = strconv.ParseInt(value, 10, 64); err != nil {
				err = fmt.Errorf("%.40q has no integer", word)
			}
			r.hasQuery = true
		default:
			index, indexErr := strconv.ParseInt(key, 10, 32)
			number, valueErr := strconv.ParseFloat(value, 64)
			if indexErr != nil || valueErr != nil || index < 0 || index == math.MaxInt32 {
				err = fmt.Errorf("%.40q is not INDEX:VALUE, with an index from 0 to %d", word, math.MaxInt32-1)
			}
			r.indices, r.values = append(r.indices, int32(index)), append(r.values, number)
		}
		if isFirst = false; err != nil {
			return err
		}
	}
	if !sort.IsSorted(r) {
		sort.Sort(r)
	}
	for i := 1; i < len(r.indices); i++ {
		if r.indices[i] == r.indices[i-1] {
			return fmt.Errorf("it has the index %d twice", r.indices[i])
		}
	}
	return nil
}

func (r *row) parseLabels(word string) error {
	for text := range strings.SplitSeq(word, ",") {
		label, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return fmt.Errorf("its label %.40q is not a number, or numbers with commas between them", word)
		}
		r.labels = append(r.labels, label)
	}
	return nil
}

func (r *row) Len() int           { return len(r.indices) }
func (r *row) Less(i, j int) bool { return r.indices[i] < r.indices[j] }
func (r *row) Swap(i, j int) {
	r.indices[i], r.indices[j], r.values[i], r.values[j] = r.indices[j], r.indices[i], r.values[j], r.values[i]
}
