package auth

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// reloader parses files, and parses them again when one changes. While they are missing or malformed, as in the middle
// of a rotation, it keeps the last good value.
type reloader[T any] struct {
	settings, paths []string
	parse           func(contents [][]byte) (T, error)
	log             *slog.Logger

	mu    sync.Mutex
	infos []os.FileInfo
	value T
}

func newReloader[T any](log *slog.Logger, parse func([][]byte) (T, error), settings []string, paths ...string) (_ *reloader[T], err error) {
	r := &reloader[T]{settings: settings, paths: paths, parse: parse, log: log}
	r.infos = r.stat()
	r.value, err = r.read()
	return r, err
}

func (r *reloader[T]) get() T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := r.stat(); !slices.EqualFunc(now, r.infos, unchanged) {
		r.infos = now
		if value, err := r.read(); err != nil {
			r.log.Error("changed files cannot be used, so their earlier contents stay in force", "files", r.paths, "error", err)
		} else {
			r.value = value
			r.log.Info("changed files are now in force", "files", r.paths)
		}
	}
	return r.value
}

func (r *reloader[T]) stat() []os.FileInfo {
	infos := make([]os.FileInfo, len(r.paths))
	for i, path := range r.paths {
		infos[i], _ = os.Stat(path) // read reports the error
	}
	return infos
}

func unchanged(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

func (r *reloader[T]) read() (none T, err error) {
	contents := make([][]byte, len(r.paths))
	for i, path := range r.paths {
		if contents[i], err = ReadFile(fault.Setting(r.settings[i]), path); err != nil {
			return none, err
		}
	}
	return r.parse(contents)
}

// ReadFile reads the file that a setting names. Its error omits the path, in case that is the secret itself.
func ReadFile(setting fault.Text, path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fault.Errorf("%s takes the path of a file, and that cannot be read: %w", setting, errors.Unwrap(err))
	}
	return data, nil
}
