package cache

import (
	"context"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// describeFiles lists a group's files, unless it has pages and they are too many. A manifest without pages has
// always listed all.
func (c *Cache) describeFiles(ctx context.Context, g *StoredGroup) (files protocol.ColumnGroup, _ error) {
	if g.index != nil && g.Parts > protocol.MaxFileURLs {
		files.UnlistedFiles = &protocol.UnlistedFiles{Count: g.Parts, Hash: hash(encode(g.index))}
		return files, nil
	}
	err := c.walkParts(ctx, g, func(parts []Part) error {
		files.FileURLs = c.appendURLs(files.FileURLs, parts)
		return nil
	})
	return files, err
}

func (c *Cache) appendURLs(urls []string, parts []Part) []string {
	for _, p := range parts {
		urls = append(urls, c.store.URL(partFile(p.SHA256)))
	}
	return urls
}

// Files returns some of the URLs of a column group's files, and the cursor of the next ones.
func (c *Cache) Files(ctx context.Context, q protocol.FileQuery) (list protocol.FileList, _ error) {
	id, err := c.Resolve(ctx, q.Dataset)
	if err != nil {
		return list, err
	}
	d, err := c.Load(ctx, id)
	if err != nil {
		return list, err
	} else if q.Group < 0 || q.Group >= len(d.Groups) {
		return list, fault.Invalid.Errorf(`"group" is %d, and the dataset has %d column groups; count them from 0`, q.Group, len(d.Groups))
	}
	g := d.Groups[q.Group]
	if q.Cursor < 0 || q.Cursor >= max(len(g.index), 1) { // it counts index pages
		return list, fault.Invalid.Errorf(`"cursor" is %d; leave it out, or give the "next" of the last result for this dataset's id`, q.Cursor)
	}
	list.FileURLs = c.appendURLs([]string{}, g.parts)
	for at := q.Cursor; at < len(g.index); at++ {
		if len(list.FileURLs) >= protocol.MaxFileURLs/2 {
			list.Next = at
			break
		}
		_, parts, err := c.readIndexPage(ctx, g.index[at])
		if err != nil {
			return protocol.FileList{}, c.UnlessDeleted(ctx, id, err)
		}
		list.FileURLs = c.appendURLs(list.FileURLs, parts)
	}
	return list, nil
}
