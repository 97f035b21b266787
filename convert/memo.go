package convert

import (
	"maps"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/source/archive"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// memo is a cache.Memo, or only this machine's index.
type memo interface {
	archive.Index
	Find(n int, key func(i int) string, found func(i int, value []byte))
	Add(key string, value []byte)
}

// versionMemo returns the memo for what is known by a file's Version. That of a local archive means nothing on another machine.
func (in *input) versionMemo() memo {
	if slices.ContainsFunc(in.sources, storage.IsRemote) {
		return in.draft.Memo()
	}
	return in.draft.Memo().Session
}

// memoScopes returns the scope under which a conversion saves its memo: the innermost folder that holds all
// the sources on the first one's host. That stays the same when a range or a list of files grows.
// The others are the rest of the sources and their folders, under which earlier conversions may have saved one.
func memoScopes(sources []string) (own string, others []string) {
	var common []string
	scopes := make(map[string]bool)
	for _, s := range sources {
		scheme, host, name := storage.Split(s)
		if !storage.IsRemote(s) {
			scheme, host, name = "", "", strings.TrimPrefix(s, "/")
		}
		steps := strings.Split(name, "/")
		if varying := slices.IndexFunc(steps, func(step string) bool { return step == "" || strings.ContainsAny(step, "*?[{%") }); varying >= 0 {
			steps = steps[:varying]
		}
		steps = slices.Insert(steps, 0, scheme+"://"+host)
		shared := 0
		for n := range steps {
			scopes[strings.Join(steps[:n+1], "/")] = true
			if shared == n && n < len(common) && common[n] == steps[n] {
				shared++
			}
		}
		if common == nil {
			common = steps
		} else if shared > 0 {
			common = common[:shared]
		}
	}
	own = strings.Join(common, "/")
	delete(scopes, own)
	return own, slices.Sorted(maps.Keys(scopes))
}
