package convert

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/protocol"
)

// Pieces finds the dataset of a source that clients read piece by piece, or publishes it if all the pieces are saved.
// Otherwise it calls hooks.Wait, and returns an empty state. Clients give the rows to [Converter.SourcePiece].
func (c *Converter) Pieces(ctx context.Context, keys, sources []string, o Options, hooks MapHooks) (state protocol.MapState, _ error) {
	arrival := c.names.next()
	o, err := c.uploadOptions(ctx, o)
	if err != nil {
		return state, err
	}
	if len(keys) == 0 || len(slices.Compact(slices.Sorted(slices.Values(keys)))) < len(keys) {
		return state, fault.Invalid.Errorf(`a source needs at least one piece, and "keys" must list each once`)
	}
	draft := c.cache.NewDraft(ctx)
	defer draft.Discard()

	wanted := make([]protocol.Piece, len(keys))
	options := o.key("pieces")
	for i, key := range keys {
		wanted[i] = protocol.Piece{Key: string(pieceKey(options, key)), First: int64(i), Rows: 1}
	}
	key := keyOf(options, keys)
	made := outcome{cached: true}
	if made.Dataset, err = draft.Lookup(ctx, key); err != nil {
		return state, err
	}
	if made.Dataset == nil {
		if hooks.Refusal != nil {
			return state, hooks.Refusal
		}
		release, err := c.cache.HoldPieces(ctx, ownerOf(string(key)))
		if err != nil {
			return state, err
		}
		defer release()
		if c.cache.IsRemote() {
			draft.Memo().Share(memoScopes(append(slices.Clone(sources), "pieces://"+o.Name)))
		}
		pieces, missing, err := findPieces(ctx, draft, wanted, false)
		if err != nil {
			return state, err
		} else if missing != nil {
			return state, hooks.Wait(protocol.MapState{Pieces: missing, Owner: string(key)})
		}
		made, err = c.publishOnce(ctx, draft, key, func() (outcome, error) { return c.publishPieces(ctx, draft, key, pieces, sources, o) })
		if err != nil {
			return state, err
		}
	}
	if hooks.Refusal != nil && o.Pin {
		return state, hooks.Refusal
	} else if hooks.Refusal != nil {
		state.Dataset, err = c.describeFound(ctx, made, o.Name, hooks.Refusal)
		return state, err
	}
	naming := cache.Naming{Name: o.Name, Sources: sources}
	if o.Name == "" && len(sources) > 0 {
		if name := discover.DefaultName(sources[0], sources[0], protocol.Reading{}); cache.CheckName(name) == nil {
			naming.Name, naming.Default, o.OptionalName = name, true, true
		}
	}
	description, err := c.applyNaming(ctx, arrival, made, naming, o)
	state.Dataset = &description
	return state, err
}

// pieceKey returns the key under which a piece is saved, given its client's key and that of the options.
func pieceKey(options cache.Key, key string) cache.Key { return keyOf("piece", options, key) }

// SourcePiece saves the rows of one piece of [Converter.Pieces], in the types that they have by themselves.
func (c *Converter) SourcePiece(ctx context.Context, which protocol.SourcePiece, r array.RecordReader, o Options) error {
	o, err := c.uploadOptions(ctx, o)
	if err != nil {
		return err
	}
	key, p := pieceKey(o.key("pieces"), which.Key), piece{Label: which.Label}
	o.isPiece = true
	var conv *conversion
	if !which.Empty {
		if _, conv, err = c.newUpload(ctx, r, o); err == nil {
			p.Source, p.Stacked = conv.uploaded, conv.stacked()
		}
	}
	if which.Empty || (err != nil && !r.Next() && r.Err() == nil) { // as with a file, the options need not suit an empty one
		_, conv, err = c.newUpload(ctx, r, Options{})
	}
	if err != nil {
		return err
	}
	return c.savePiece(ctx, key, ownerOf(which.Owner), p, conv)
}

// savePiece converts an upload, and saves it with the notes in p.
func (c *Converter) savePiece(ctx context.Context, key, owner cache.Key, p piece, conv *conversion) (err error) {
	if err := c.uploads.Acquire(ctx, 1); err != nil { // as for a partition, there is no timeout
		return err
	}
	defer c.uploads.Release(1)

	draft := c.cache.NewDraft(ctx)
	defer draft.Discard()
	if p.result, err = c.write(ctx, draft, conv); err != nil {
		return err
	}
	p.Fields = conv.rules.Fields(&p.Summary)
	if p.parts, err = conv.atLeastOnePart(ctx, draft, p.Fields, p.parts); err != nil {
		return err
	}
	notes, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return draft.SaveUnit(ctx, key, cache.Unit{Parts: p.parts, Notes: notes, Owner: owner})
}
