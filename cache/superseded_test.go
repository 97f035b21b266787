package cache_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

const day = 24 * time.Hour

func TestWhenASupersededDatasetGoes(t *testing.T) {
	type world struct {
		*testing.T
		process func() *cache.Cache
		id      cache.ID
	}
	stream := func(w world, c *cache.Cache) { must.Get(c.Hold(w.Context(), w.id))() }
	streamAndDie := func(w world, c *cache.Cache) {
		kill := mortal(c)
		defer must.Get(c.Hold(w.Context(), w.id))()
		kill()
	}
	const atOnce, afterAWeek, whenAsked, never = "at once", "after a week", "when asked", "never"
	for what, c := range map[string]struct {
		byOlderRelease bool
		before         func(world)
		goes           string
	}{
		"never streamed":           {false, func(world) {}, atOnce},
		"found again":              {false, func(w world) { must.Get(warm(w.T, w.process(), "daily", "monday")) }, atOnce},
		"opened":                   {false, func(w world) { w.process().NoteOpened(w.Context(), w.id) }, afterAWeek},
		"made by an older release": {true, func(w world) { must.Get(warm(w.T, w.process(), "daily", "monday")) }, whenAsked},
		"streamed":                 {false, func(w world) { stream(w, w.process()) }, whenAsked},
		"streamed, then published again": {false, func(w world) {
			stream(w, w.process())
			must.Get(0, w.process().Store().Remove(w.Context(), "uses/"+string(w.id)+".served", "keys/"+string(cache.NewKey([]byte("[monday]")))))
			must.Get(warm(w.T, w.process(), "daily", "monday"))
		}, whenAsked},
		"streamed by an older release":       {false, func(w world) { stream(w, asOlderRelease(w.process())) }, whenAsked},
		"streamed by a server that died":     {false, func(w world) { streamAndDie(w, w.process()) }, whenAsked},
		"streamed by an older one that died": {false, func(w world) { streamAndDie(w, asOlderRelease(w.process())) }, whenAsked},
		"held by a reader":                   {false, func(w world) { must.Get(w.process().HoldFor(w.Context(), uuid.NewString(), w.id)) }, whenAsked},
		"mapped":                             {false, func(w world) { must.Get(0, mapOver(w.T, w.process(), "daily", "mapped", "piece")) }, whenAsked},
		"pinned under its name": {false, func(w world) {
			must.Get(0, w.process().ApplyNaming(w.Context(), w.id, cache.Naming{Name: "daily", Pin: true}))
		}, whenAsked},
		"pinned":          {false, func(w world) { must.Get(0, w.process().Pin(w.Context(), w.id)) }, never},
		"named otherwise": {false, func(w world) { must.Get(warm(w.T, w.process(), "other", "monday")) }, never},
	} {
		t.Run(what, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				process, _ := place(t, "bucket")
				first := process()
				if c.byOlderRelease {
					asOlderRelease(first)
				}
				w := world{t, process, must.Get(warm(t, first, "daily", "monday")).ID}
				time.Sleep(100 * day) // which does not count
				c.before(w)
				time.Sleep(time.Hour)
				must.Get(warm(t, process(), "daily", "tuesday"))
				went, month := never, cache.Policy{Superseded: new(30 * day)}
				for _, step := range []struct {
					when   string
					pause  time.Duration
					policy cache.Policy
				}{{atOnce, 0, cache.Policy{}}, {afterAWeek, 7 * day, cache.Policy{}}, {"too early", 22 * day, month}, {"unasked", day, cache.Policy{}}, {whenAsked, 0, month}} {
					time.Sleep(step.pause)
					if done := must.Get(process().Collect(t.Context(), step.policy)); named(done.Deleted) == ":superseded" && done.Deleted[0].ID == string(w.id) {
						went = step.when
					}
				}
				if whole(t, process(), "daily"); went != c.goes || has(t, process(), "monday") != (c.goes == never || what == "mapped") {
					t.Errorf("it goes %s, and leaves %s", went, census(t, process()))
				}
			})
		})
	}
}

func TestASupersededDatasetStaysWhileItIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		old, policy := must.Get(warm(t, process(), "daily", "monday")), cache.Policy{Superseded: new(time.Hour)}
		must.Get(warm(t, process(), "daily", "tuesday"))
		after := func(pause time.Duration, want string) {
			t.Helper()
			time.Sleep(pause)
			if done := must.Get(process().Collect(t.Context(), policy)); fmt.Sprintf("%s%s %d", named(done.Kept), named(done.Deleted), done.Superseded) != want {
				t.Fatalf("got %+v, want %s", done, want)
			}
		}
		release := must.Get(process().Hold(t.Context(), old.ID))
		after(2*time.Hour, ":in_use 1")
		release()
		after(time.Hour-time.Second, " 1")
		after(time.Second, ":superseded 0")
	})
}

func TestOriginsShowWhichUnnamedDatasetsAreSuperseded(t *testing.T) {
	from := func(host string, sources ...string) protocol.Origin {
		return protocol.Origin{Host: host, Sources: sources}
	}
	local, narrowed := from("a", "/data"), from("a", "/data")
	narrowed.DType = "float16"
	for what, c := range map[string]struct {
		first, second protocol.Origin
		steps, want   string // the rows that each conversion gives, and those that are superseded
	}{
		"the same source":            {local, local, "123", "12"},
		"a source that goes back":    {local, local, "121", ""},
		"and then goes on":           {local, local, "1213", "12"},
		"another source":             {local, from("a", "/other"), "12", ""},
		"another host's path":        {local, from("b", "/data"), "12", ""},
		"a bucket from another host": {from("a", "s3://b/data"), from("b", "s3://b/data"), "12", "1"},
		"other options":              {local, narrowed, "12", ""},
		"a URL's hidden query":       {from("a", "https://h/export?…"), from("a", "https://h/export?…"), "12", ""},
		"frames":                     {from("a"), from("a"), "12", ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			process, _ := place(t, "bucket")
			rows := make(map[cache.ID]byte)
			for _, text := range []byte(c.steps) {
				origin, draft := c.second, process().NewDraft(t.Context())
				if text == '1' {
					origin = c.first
				}
				must.Get(0, stage(t, draft, string(text)))
				d, _, err := draft.Publish(t.Context(), nil, []cache.Part{partOf(string(text))}, origin)
				rows[must.Get(d, err).ID] = text
				draft.Discard()
				time.Sleep(time.Hour)
			}
			var listed, deleted []byte
			for _, entry := range must.Get(process().List(t.Context())) {
				if !entry.Superseded.IsZero() {
					listed = append(listed, rows[entry.ID])
				}
			}
			for _, d := range must.Get(process().Collect(t.Context(), cache.Policy{})).Deleted {
				deleted = append(deleted, rows[cache.ID(d.ID)])
			}
			slices.Sort(listed)
			if slices.Sort(deleted); string(listed) != c.want || string(deleted) != c.want {
				t.Errorf("%s: it lists %q as superseded, and deletes %q", what, listed, deleted)
			}
		})
	}
}

func TestADefaultNameThatMovesToOtherOptionsSupersedesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		for _, today := range []string{"monday", "tuesday"} {
			for _, dtype := range []string{"float16", "float32"} {
				c, origin := process(), protocol.Origin{Time: time.Now(), Sources: []string{"/data"}, DType: dtype}
				draft := c.NewDraft(t.Context())
				must.Get(0, stage(t, draft, today+dtype))
				d, _, err := draft.Publish(t.Context(), nil, []cache.Part{partOf(today + dtype)}, origin)
				must.Get(0, c.ApplyNaming(t.Context(), must.Get(d, err).ID, cache.Naming{Name: "data", Sources: origin.Sources, Default: true, Options: origin}))
				draft.Discard()
				time.Sleep(time.Hour)
			}
			c := process()
			must.Get(c.Collect(t.Context(), cache.Policy{}))
			if !has(t, c, today+"float16") || !has(t, c, today+"float32") || len(must.Get(c.List(t.Context()))) != 2 {
				t.Fatalf("on %s it has %s", today, census(t, c))
			}
		}
	})
}
