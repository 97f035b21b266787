package convert

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/internal/source/hashcache"
	"github.com/flightsrv/flightsrv/protocol"
)

var errLost = fault.NotFound.Errorf("the dataset was lost just after it was found in the cache; send the files again")

// Delivery is files that a client sends. They get the same key and id as if they were local.
// Call Needed, then Receive if it returned true, and then Convert.
type Delivery struct {
	converter *Converter
	in        *input
	reference reference
}

// Expect starts a delivery. The caller must Discard it, converted or not.
func (c *Converter) Expect(ctx context.Context, announced protocol.Delivery) (*Delivery, error) {
	if len(announced.Sources) == 0 || len(announced.Files) == 0 {
		return nil, fault.Invalid.Errorf(`"sources" or "files" is empty; list the sources, and the files that they stand for`)
	}
	o, err := c.prepare(ctx, Options{Reading: announced.Reading})
	if err != nil {
		return nil, err
	}
	in := &input{request: c.names.next(), sources: announced.Sources, patterns: announced.Sources, host: announced.Host, rules: o.rules, uploaded: true, notReceived: true}
	listing := source.Listing{Classes: announced.Classes}
	for _, f := range announced.Files {
		digest, err := hex.DecodeString(f.SHA256)
		if f.Path == "" || f.Size < 0 || err != nil || len(digest) != sha256.Size || c.readers.ByName(f.Format).Name == "" {
			return nil, fault.Invalid.Errorf(`the file %.200q is not announced in full; give its "path", "size", "sha256" in hex, and a "format" that this server reads`, f.Path)
		}
		file := source.File{Path: f.Path, Format: c.readers.ByName(f.Format), Size: f.Size}
		file.SetPlacement(f.Placement)
		file.SetLink(f.Link)
		listing.Files = append(listing.Files, file)
	}
	if listing, err = discover.Arrange(listing, in.sources, c.readers.Formats, o.Reading); err != nil {
		return nil, err
	}
	in.setFiles(listing)
	for i, f := range announced.Files {
		in.Files[i].Format, in.hashed[i].Digest = c.readers.ByName(f.Format), hashcache.ParseDigest(f.SHA256)
	}
	in.draft = c.cache.NewDraft(context.WithoutCancel(ctx)) // its job outlives the call
	if c.cache.IsRemote() {
		in.draft.Memo().Share(memoScopes(in.sources))
	}
	return &Delivery{c, in, o.reference}, nil
}

// Needed reports whether a conversion with these options needs the files' bytes. It fails early on
// bad options or a name that is taken, so that nothing is sent in vain.
func (d *Delivery) Needed(ctx context.Context, o Options) (bool, error) {
	if _, err := o.check(d.converter.readers.Formats); err != nil {
		return false, err
	}
	o.reference = d.reference
	found, err := d.in.draft.Lookup(ctx, d.in.key(o))
	if err == nil {
		_, err = d.converter.prepareNaming(ctx, d.in, o, found)
	}
	return found == nil, err
}

// Receive stages the files, whose bytes r gives one after another. It checks their hashes, so that
// a wrong announcement cannot be saved under a key.
func (d *Delivery) Receive(r io.Reader) error {
	buffer, room := make([]byte, 256<<10), d.converter.newRoomMeter(checkRoom)
	for i, announced := range d.in.Files {
		staged, err := d.in.draft.Stage()
		if err != nil {
			return err
		}
		digest := sha256.New()
		n, err := io.CopyBuffer(io.MultiWriter(room, staged, digest), io.LimitReader(r, announced.Size), buffer)
		switch err = errors.Join(err, staged.Close()); {
		case errors.Is(err, fault.DiskFull):
			return source.Error(announced.Path, err)
		case err != nil:
			return err
		case n < announced.Size:
			return fault.Invalid.Errorf("source %q: %d of its %d bytes arrived, so nothing was published", announced.Path, n, announced.Size)
		case hashcache.Digest(digest.Sum(nil)) != d.in.hashed[i].Digest:
			return fault.Invalid.Errorf("source %q does not have the hash that was announced; try again once it is written", announced.Path)
		}
		if err := d.in.Files[i].Identify(staged.Name(), d.converter.readers.Formats, d.in.rules.Reading); err != nil {
			return err
		}
	}
	d.in.notReceived = false
	return nil
}

// Convert is Files, for the announced files.
func (d *Delivery) Convert(ctx context.Context, o Options) (protocol.Description, error) {
	o.reference = d.reference
	return d.converter.convertHashed(ctx, d.in, o)
}

// Discard removes the staged files.
func (d *Delivery) Discard() { d.in.draft.Discard() }
