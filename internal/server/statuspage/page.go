// Package statuspage renders a server's read-only status page.
package statuspage

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"html/template"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/server/streamstats"
	"github.com/flightsrv/flightsrv/internal/server/version"
	"github.com/flightsrv/flightsrv/internal/stream"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	datasetsShown  = 10
	streamsShown   = 100
	listTimeout    = 10 * time.Second // with a store that fails, the streams are still worth showing
	samplesTimeout = 3 * time.Second

	// Even if escaping fails, the page can still run nothing and fetch nothing.
	policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

//go:embed page.html
var source string

// Server is what the page shows.
type Server struct {
	Cache           *cache.Cache
	Loader          *stream.Loader
	Streams         *streamstats.Streams
	Size            func() (bytes int64, known bool)
	Uploads         func() int
	Outages         func() []outage.Outage
	Jobs            func(context.Context) []protocol.Job
	Started         time.Time
	Memory, MaxSize int64
	Replicas        []string
}

// Page is safe for concurrent use.
type Page struct {
	server   Server
	template func() *template.Template // parsed at the first view, since every command starts a server
	samples  *samples
}

// NewPage returns a Page, which the caller must Close before the loader.
func NewPage(s Server) *Page {
	parse := func() *template.Template { return template.Must(template.New("").Funcs(functions()).Parse(source)) }
	return &Page{s, sync.OnceValue(parse), newSamples(s.Loader)}
}

// Close ends the reading of sample rows.
func (p *Page) Close() { p.samples.close() }

// view is one rendering.
type view struct {
	Server
	Host, Version string
	Now           time.Time
	ListErr       error
	Bytes         int64
	HasSize       bool
	Used          stream.Usage
	JobList       []protocol.Job

	Open                   []streamstats.State
	OpenCount, Starved     int
	RowRate, ByteRate      float64
	Sent                   streamstats.Counts
	Datasets               []dataset
	DatasetCount, Matching int

	Query         string
	Page, Refresh int
}

type dataset struct {
	protocol.Description
	Names   []string
	Origins []string // what it was made from, and then what that was made from
	Sample  *sample  // nil while it is being read
}

func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), listTimeout)
	defer cancel()
	number := func(key string) int {
		n, _ := strconv.ParseUint(r.FormValue(key), 10, 16)
		return int(n)
	}
	v := &view{Server: p.server, Version: version.Current().Version, Query: r.FormValue("q"), Page: max(number("page"), 1), Refresh: number("refresh")}
	v.Host, _ = os.Hostname()
	entries, err := v.Cache.List(ctx)
	v.Bytes, v.HasSize = v.Size()
	v.ListErr, v.JobList = err, v.Jobs(ctx)
	p.addDatasets(ctx, v, entries)
	v.addStreams(entries)

	var out bytes.Buffer
	if err := p.template().Execute(&out, v); err != nil {
		http.Error(w, "a bug in flightsrv: "+err.Error(), http.StatusInternalServerError)
		return
	}
	for key, value := range map[string]string{
		"Content-Type": "text/html; charset=utf-8", "Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store",
	} {
		w.Header().Set(key, value)
	}
	_, _ = w.Write(out.Bytes())
}

func (p *Page) addDatasets(ctx context.Context, v *view, entries []cache.Entry) {
	names := make(map[cache.ID][]string)
	var matching []cache.Entry
	for _, e := range entries {
		if names[e.ID] == nil {
			matching = append(matching, e)
		}
		names[e.ID] = append(names[e.ID], e.Name)
	}
	matching = slices.DeleteFunc(matching, func(e cache.Entry) bool {
		hasQuery := func(name string) bool { return strings.Contains(strings.ToLower(name), strings.ToLower(v.Query)) }
		return !strings.HasPrefix(string(e.ID), v.Query) && !slices.ContainsFunc(names[e.ID], hasQuery)
	})
	v.DatasetCount, v.Matching = len(names), len(matching)
	shown := matching[min((v.Page-1)*datasetsShown, len(matching)):min(v.Page*datasetsShown, len(matching))]

	origins := make([][]string, len(shown))
	for i, e := range shown {
		for o := v.Cache.Origin(ctx, e.ID); o != nil; o = o.Map.From {
			if origins[i] = append(origins[i], display.Origin(o)); o.Map == nil {
				break
			}
		}
	}

	ctx, cancel := context.WithTimeout(ctx, samplesTimeout)
	defer cancel()
	for i, sample := range p.samples.of(ctx, shown) {
		d := dataset{shown[i].Describe(shown[i].Name), names[shown[i].ID], origins[i], sample}
		d.Pinned = shown[i].Pinned
		v.Datasets = append(v.Datasets, d)
	}
}

// addStreams comes last, so that it is fresh. It shows the datasets of tickets by their names.
func (v *view) addStreams(entries []cache.Entry) {
	v.Open, v.Sent = v.Streams.List()
	v.Now, v.Used, v.OpenCount = time.Now(), v.Loader.Usage(), len(v.Open)
	for _, s := range v.Open {
		if v.RowRate, v.ByteRate = v.RowRate+s.RowRate, v.ByteRate+s.ByteRate; s.WaitsOn() == "server" {
			v.Starved++
		}
	}
	if len(v.Open) > streamsShown {
		slices.SortStableFunc(v.Open, func(a, b streamstats.State) int { return cmp.Compare(a.TrainerShare, b.TrainerShare) })
		v.Open = v.Open[:streamsShown]
	}
	nameOf := make(map[string]string)
	for _, e := range slices.Backward(entries) {
		nameOf[string(e.ID)] = cmp.Or(e.Name, display.ShortID(string(e.ID)))
	}
	for i, s := range v.Open {
		sources := strings.Split(s.Dataset, ",")
		for j, source := range sources {
			sources[j] = cmp.Or(nameOf[source], source)
		}
		v.Open[i].Dataset = strings.Join(sources, ",")
	}
}

// Link returns the address of another page of the same search.
func (v *view) Link(step, refresh int) string {
	values := url.Values{}
	if v.Query != "" {
		values.Set("q", v.Query)
	}
	if v.Page+step > 1 {
		values.Set("page", strconv.Itoa(v.Page+step))
	}
	if refresh > 0 {
		values.Set("refresh", strconv.Itoa(refresh))
	}
	return "?" + values.Encode()
}

// Pages returns how many the matching datasets take.
func (v *view) Pages() int { return (v.Matching + datasetsShown - 1) / datasetsShown }
