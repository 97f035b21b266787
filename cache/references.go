package cache

import (
	"context"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
)

// Content is the files that are named by their hashes, and that manifests list: parts and pages. A collector knows which
// are needed by the first 64 bits of those hashes, so that it can keep millions in memory.
type (
	ref    = lease.Ref
	refSet = lease.Set
)

type contentFolder struct{ name, suffix string }

var contentFolders = []contentFolder{{partsDir, partSuffix}, {pagesDir, ""}}

// digest is a SHA-256 in half the memory of its hex.
type digest [32]byte

func digestOf(hash string) (d digest) {
	_, _ = hex.Decode(d[:], []byte(hash)) // callers have checked it
	return d
}

func (d digest) String() string { return hex.EncodeToString(d[:]) }

// contentFile is a file of content in an inventory.
type contentFile struct {
	size   int64
	digest digest
	folder uint8 // in contentFolders
}

func (f contentFile) name() string {
	return contentFolders[f.folder].name + f.digest.String() + contentFolders[f.folder].suffix
}

// addContent ignores a file that is not named as content is.
func (inv *inventory) addContent(name string, size int64) {
	for i, folder := range contentFolders {
		base, inFolder := strings.CutPrefix(name, folder.name)
		if stem, ok := strings.CutSuffix(base, folder.suffix); inFolder && ok && isHash(stem) {
			inv.content[lease.RefOf(stem)] = contentFile{size, digestOf(stem), uint8(i)}
		}
	}
}

func hashesOf(parts []Part) (hashes []string) {
	for _, p := range parts {
		hashes = append(hashes, p.SHA256)
	}
	return slices.Compact(slices.Sorted(slices.Values(hashes)))
}

// contentIn returns the names of the content in one of a dataset's lists.
func (c *Cache) contentIn(ctx context.Context, id ID, l *refList) (files []string, err error) {
	var pages, parts []string
	if l.page == "" {
		var d *Dataset
		if d, err = c.Load(ctx, id); err == nil {
			parts, _ = d.listed()
		}
	} else {
		var records []Part
		pages, records, err = c.readIndexPage(ctx, l.page)
		pages, parts = append(pages, l.page), hashesOf(records)
	}
	if err != nil {
		return nil, err
	}
	for _, page := range pages {
		files = append(files, pageFile(page))
	}
	for _, part := range parts {
		files = append(files, partFile(part))
	}
	return files, nil
}
