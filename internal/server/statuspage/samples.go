package statuspage

import (
	"context"
	"errors"
	"html/template"
	"io"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/stream"
	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema/tensor"
)

const (
	sampleRows    = 4
	sampleColumns = 12
	sampleBytes   = 16 << 20 // of a row
	samplesKept   = 4 * datasetsShown
	cellLetters   = 160
)

// sample is the first rows of a dataset, ready to show.
type sample struct {
	Columns []string
	Rows    [][]cell
	More    int // columns
	Err     error

	done chan struct{}
}

type cell struct {
	Text      string
	Null      bool
	Thumbnail template.URL
}

// samples reads one dataset's sample at a time, in the background, and keeps the latest ones.
type samples struct {
	loader  *stream.Loader
	kept    *lru.Cache[cache.ID, *sample]
	ctx     context.Context
	stop    func()
	reading sync.Mutex
}

func newSamples(l *stream.Loader) *samples {
	s := &samples{loader: l}
	s.kept, _ = lru.New[cache.ID, *sample](samplesKept) // fails only for a size below 1
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

func (s *samples) close() {
	s.stop()
	s.reading.Lock()
	defer s.reading.Unlock()
	s.kept.Purge()
}

// of gives nil for those that are not ready when ctx ends.
func (s *samples) of(ctx context.Context, datasets []cache.Entry) []*sample {
	all := make([]*sample, len(datasets))
	for i, d := range datasets {
		all[i] = &sample{done: make(chan struct{})}
		if earlier, found, _ := s.kept.PeekOrAdd(d.ID, all[i]); found {
			all[i] = earlier
		} else {
			go s.fill(all[i], d.Summary)
		}
	}
	for i, one := range all {
		select {
		case <-one.done:
		case <-ctx.Done():
		}
		select {
		case <-one.done:
		default:
			all[i] = nil
		}
	}
	return all
}

func (s *samples) fill(into *sample, d cache.Summary) {
	defer close(into.done)
	s.reading.Lock()
	defer s.reading.Unlock()
	if s.ctx.Err() != nil || !s.kept.Contains(d.ID) {
		return
	}
	for _, f := range d.Fields[:min(len(d.Fields), sampleColumns)] {
		into.Columns = append(into.Columns, f.Name)
	}
	into.More = len(d.Fields) - len(into.Columns)
	into.Err = fault.Recover(func() error {
		return s.loader.Peek(s.ctx, d.ID, into.Columns, sampleRows, sampleBytes, &sampler{sample: into, columns: d.Describe("").Columns})
	})
	if errors.Is(into.Err, fault.TooLarge) || errors.Is(into.Err, fault.Busy) {
		into.Err = errors.New("a row is too large to show, or the server has no memory to spare")
	}
	if into.Err != nil {
		s.kept.Remove(d.ID) // so that the next view tries again
	}
}

// sampler is a stream.Sink for batches of one row.
type sampler struct {
	*sample
	columns []protocol.Column
	schema  []byte
}

func (s *sampler) Await(wait func() error) error { return wait() }

func (s *sampler) Begin(prepared *stream.Prepared) error {
	s.schema = flightdata.SchemaHeader(prepared.Schema)
	return nil
}

func (s *sampler) Send(batch stream.Batch) error {
	defer batch.Release()
	reader, err := flight.NewRecordReader(&messages{{DataHeader: s.schema}, {DataHeader: batch.Header, DataBody: batch.Body}})
	if err != nil {
		return err
	}
	defer reader.Release()
	if !reader.Next() {
		return reader.Err()
	}
	return s.addRow(reader.RecordBatch())
}

type messages []*flight.FlightData

func (m *messages) Recv() (next *flight.FlightData, _ error) {
	if len(*m) == 0 {
		return nil, io.EOF
	}
	next, *m = (*m)[0], (*m)[1:]
	return next, nil
}

func (s *sampler) addRow(batch arrow.RecordBatch) error {
	var row []cell
	for i, field := range batch.Schema().Fields() {
		column, err := tensor.New(field, batch.Column(i))
		if err != nil {
			return err
		}
		for _, value := range column.Rows() {
			row = append(row, cellOf(value, s.columns[i].Classes))
		}
	}
	s.Rows = append(s.Rows, row)
	return nil
}

func cellOf(value tensor.Tensor, classes []string) cell {
	if value.IsNull() {
		return cell{Text: "null", Null: true}
	} else if picture, caption := thumbnail(value); picture != "" {
		return cell{Text: caption, Thumbnail: picture}
	}
	text := value.Text()
	if label := numbers(value); value.Rank() == 0 && label != nil && label[0] >= 0 && label[0] < float32(len(classes)) {
		text += " " + classes[int(label[0])]
	} else if value.Rank() > 0 {
		text = strings.Join(strings.Fields(text), " ")
	}
	if letters := []rune(text); len(letters) > cellLetters {
		text = string(letters[:cellLetters]) + "…"
	}
	return cell{Text: strings.Clone(text)} // it must not point into the batch
}
