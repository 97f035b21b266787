package cache

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/cache/internal/memolog"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// A conversion saves only the entries that it has added to a shared Memo, as a new file. So writers do not
// overwrite each other, and the cost follows the change. A writer that finds maxMemoFiles merges them.
const (
	memosDir     = "memos/"
	maxMemoFiles = 8
)

// memoFile is named by its scope, the dataset of its writer and a UUID.
type memoFile struct {
	storage.Entry
	scope   string
	dataset ID
}

// listMemos returns the files of all scopes, the oldest first.
func (c *Cache) listMemos(ctx context.Context) (files []memoFile, _ error) {
	entries, err := c.store.List(ctx, memosDir)
	for _, e := range entries {
		if words := strings.Split(e.Name[len(memosDir):], "."); len(words) == 3 && isHash(words[0]) && isHash(words[1]) && uuid.Validate(words[2]) == nil {
			files = append(files, memoFile{e, words[0], ID(words[1])})
		}
	}
	slices.SortStableFunc(files, func(a, b memoFile) int { return a.Modified.Compare(b.Modified) })
	return files, err
}

// orphanMemos returns the names of the files whose scope has no file of a dataset that remains.
func orphanMemos(files []memoFile, remains func(ID) bool) (names []string) {
	isLive := make(map[string]bool)
	for _, f := range files {
		isLive[f.scope] = isLive[f.scope] || remains(f.dataset)
	}
	for _, f := range files {
		if !isLive[f.scope] {
			names = append(names, f.Name)
		}
	}
	return names
}

// load reads the shared files, once, and reports whether the log can be used. The caller holds m.mu.
func (m *Memo) load() bool {
	if m.scope == "" || m.isLoaded {
		return m.log != nil
	}
	m.isLoaded = true
	broken := make(map[string]bool)
	for {
		file, err := m.loadExcept(broken)
		if err == nil {
			return true
		}
		if m.log != nil {
			m.log.Close()
			m.log = nil
		}
		m.cache.log.Debug("going on without a memo", "file", file, "error", err)
		if file == "" || m.ctx.Err() != nil || errors.Is(err, fault.Outage) || fault.IsDenied(err) {
			return false
		}
		broken[file] = true // or another writer has just merged it, and the next listing has the result
	}
}

// loadExcept returns the name of the file that it fails on, if any.
func (m *Memo) loadExcept(broken map[string]bool) (failed string, _ error) {
	all, err := m.cache.listMemos(m.ctx)
	if err != nil {
		return "", err
	}
	if m.log, err = memolog.New(m.cache.options.DiskDir); err != nil {
		return "", err
	}
	m.files = slices.DeleteFunc(slices.Clone(all), func(f memoFile) bool { return f.scope != m.scope })
	others := slices.DeleteFunc(all, func(f memoFile) bool { return !m.others[f.scope] })
	for _, files := range [][]memoFile{others, m.files} {
		m.ownFrom = m.log.Size()
		for _, f := range files {
			if broken[f.Name] || f.Size == 0 {
				continue
			}
			body, err := m.cache.store.Open(m.ctx, f.Entry, 0, f.Size)
			if err == nil {
				err = errors.Join(m.log.Import(body), body.Close())
			}
			if err != nil {
				return f.Name, err
			}
		}
	}
	m.newFrom = m.log.Size()
	return "", nil
}

// closeMemo saves the memo. Its shared entries are saved only with a dataset, since nothing else would keep them.
func (d *Draft) closeMemo() {
	m := d.memo
	m.Flush()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.log == nil {
		return
	}
	isKept := slices.ContainsFunc(m.files, func(f memoFile) bool { return f.dataset == m.dataset })
	if m.dataset != "" && (!isKept || m.log.Size() > m.newFrom) {
		ctx, cancel := detach(d.ctx, deleteTimeout)
		defer cancel()
		if err := d.saveMemo(ctx); err != nil && !fault.IsDenied(err) {
			d.cache.log.Warn("other machines will have to read the source again", "error", err)
		}
	}
	m.log.Close()
	m.log = nil
}

func (d *Draft) saveMemo(ctx context.Context) error {
	m, from := d.memo, d.memo.newFrom
	var merged []string
	if len(m.files) >= maxMemoFiles {
		from = m.ownFrom
		for _, f := range m.files {
			merged = append(merged, f.Name)
		}
	}
	staged, err := d.Stage()
	if err != nil {
		return err
	}
	digest := sha256.New()
	if err := errors.Join(m.log.Export(io.MultiWriter(staged, digest), from, today()-memoDays), staged.Close()); err != nil {
		return err
	}
	name := memosDir + m.scope + "." + string(m.dataset) + "." + uuid.NewString()
	if err := d.cache.store.Upload(ctx, staged.Name(), name, hex.EncodeToString(digest.Sum(nil))); err != nil { // it has a checksum, so it needs no sync
		return err
	}
	return d.cache.store.RemoveNoSync(ctx, merged...)
}
