package flight

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/server/version"
)

// metrics holds those that are counted as things happen. The others are read at each scrape.
type metrics struct {
	registry    *prometheus.Registry
	calls, jobs *prometheus.CounterVec
	seconds     *prometheus.HistogramVec
	received    prometheus.Counter
}

func (s *service) newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), scrapeCollector{s})
	add := promauto.With(registry)
	return &metrics{
		registry: registry,
		calls:    add.NewCounterVec(prometheus.CounterOpts{Name: "flightsrv_calls_total", Help: "Calls that have ended."}, []string{"method", "code"}),
		jobs:     add.NewCounterVec(prometheus.CounterOpts{Name: "flightsrv_jobs_total", Help: "Requests to warm that have ended."}, []string{"outcome"}),
		received: add.NewCounter(prometheus.CounterOpts{Name: "flightsrv_received_bytes_total", Help: "Bytes of uploads."}),
		seconds: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "flightsrv_call_seconds", Help: "How long calls took.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 12),
		}, []string{"method"}),
	}
}

// scrapeCollector is a Collector.
type scrapeCollector struct{ *service }

// Describe declares nothing, since the cache's size may be missing.
func (scrapeCollector) Describe(chan<- *prometheus.Desc) {}

func (s scrapeCollector) Collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("flightsrv_"+name, help, nil, labels), kind, value)
	}
	counter := func(name, help string, value int64) { emit(prometheus.CounterValue, name, help, float64(value), nil) }
	gauge := func(name, help string, value int64) { emit(prometheus.GaugeValue, name, help, float64(value), nil) }

	open, total := s.streams.List()
	waiting := make(map[string]float64)
	for _, stream := range open {
		waiting[stream.WaitsOn()]++
	}
	for side, spent := range map[string]time.Duration{"server": total.OnServer, "trainer": total.OnTrainer} {
		labels := prometheus.Labels{"waiting_on": side}
		emit(prometheus.GaugeValue, "streams", "Open streams, by what they have mostly waited on recently.", waiting[side], labels)
		emit(prometheus.CounterValue, "stream_seconds_total", "The time of all streams, by what they waited on.", spent.Seconds(), labels)
	}
	counter("sent_batches_total", "Batches sent.", total.Batches)
	counter("sent_rows_total", "Rows sent.", total.Rows)
	counter("sent_bytes_total", "Bytes of the batches sent.", total.Bytes)

	down := map[string]float64{outage.Store: 0, outage.Credentials: 0, outage.Disk: 0}
	for _, o := range s.outages() {
		down[o.Kind] = max(down[o.Kind], time.Since(o.Since).Seconds())
	}
	for kind, seconds := range down {
		emit(prometheus.GaugeValue, "outage_seconds", "For how long the server has been waiting for something, or 0.", seconds, prometheus.Labels{"of": kind})
	}

	used := s.loader.Usage()
	counter("fetched_bytes_total", "Bytes of blocks read from a bucket, or to be decompressed.", used.Fetched)
	gauge("copies_bytes", "Bytes of local copies of blocks.", used.Copies)
	gauge("batches_bytes", "Bytes of the batches that are being gathered or sent.", used.Batches)
	gauge("memory_budget_bytes", "The server's budget of memory.", s.Memory)
	gauge("max_streams", "The server's limit of open streams.", int64(s.Limits.Streams))
	gauge("jobs", "Requests to warm that are under way.", int64(s.jobSlots.inUse()))
	gauge("uploads", "Uploads that are open.", int64(s.uploadSlots.inUse()))
	emit(prometheus.GaugeValue, "build_info", "Always 1.", 1, prometheus.Labels{"version": version.Current().Version})
	if bytes, known := s.size.get(); known {
		gauge("cache_bytes", "Bytes of the cache's parts, as last listed.", bytes)
	}
}
