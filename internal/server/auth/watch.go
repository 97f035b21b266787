package auth

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
)

// watched is a value that is made from files, and made again when one changes. While they are
// missing or malformed, as between two steps of a rotation, the last good value stands.
type watched[T any] struct {
	flags, paths []string
	parse        func(contents [][]byte) (T, error)
	log          *slog.Logger

	mu    sync.Mutex
	seen  []os.FileInfo
	value T
}

func watch[T any](log *slog.Logger, parse func([][]byte) (T, error), flags []string, paths ...string) (_ *watched[T], err error) {
	w := &watched[T]{flags: flags, paths: paths, parse: parse, log: log}
	w.seen = w.stat()
	w.value, err = w.read()
	return w, err
}

func (w *watched[T]) get() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := w.stat(); !slices.EqualFunc(now, w.seen, unchanged) {
		w.seen = now
		if value, err := w.read(); err != nil {
			w.log.Error("changed files cannot be used, so their earlier contents stay in force", "files", w.paths, "error", err)
		} else {
			w.value = value
			w.log.Info("changed files are now in force", "files", w.paths)
		}
	}
	return w.value
}

func (w *watched[T]) stat() []os.FileInfo {
	infos := make([]os.FileInfo, len(w.paths))
	for i, path := range w.paths {
		infos[i], _ = os.Stat(path) // read says what is wrong
	}
	return infos
}

func unchanged(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

func (w *watched[T]) read() (none T, err error) {
	contents := make([][]byte, len(w.paths))
	for i, path := range w.paths {
		if contents[i], err = ReadFile(w.flags[i], path); err != nil {
			return none, err
		}
	}
	return w.parse(contents)
}

// ReadFile leaves the path out of its error, since a flag or its variable may have been given the secret itself.
func ReadFile(flag, path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s takes the path of a file, and that cannot be read: %w", flag, errors.Unwrap(err))
	}
	return data, nil
}
