package convert

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/card"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// version is part of every key. Raise it when the same rows and options should give other parts.
const version = 5

// Options configure a conversion. Any of them may be left out.
type Options struct {
	Name         string                  // for Files, the default comes from the first source
	OptionalName bool                    // if the default name is taken or not valid, leave the dataset unnamed
	Force        bool                    // move the name even to an empty dataset, or to other types
	Pin          bool                    // for Files: pin the name, or the dataset if it has none
	Fingerprint  string                  // for Batches: if not empty, Lookup finds the upload by it from then on
	Shapes       map[string]schema.Shape // by column, or by a dotted path into a struct
	DType        string                  // the type that all floats are cast to, if not empty
	Compression  string                  // "zstd", or "none" as by default

	protocol.Reading // how to read the source, and which columns to take

	Connections Connections             // what the sources of the form sql:NAME stand for
	Roots       *Roots                  // if not nil, Files reads nothing outside them
	Progress    func(protocol.Progress) // if not nil, it is called often, but never concurrently
	Warn        func(protocol.Text)     // if not nil, it gets the warnings, such as of files that are left out

	// Claim, if not nil, is called before each slow step of Files. It may block while another conversion
	// works on the same key, so that this one finds the result. An error ends the conversion.
	Claim func(ctx context.Context, key cache.Key) error

	isPiece bool // the rows are one piece of a source, so a column that an option names may be in other pieces only

	// prepare sets these.
	rules     *reading.Rules
	reference reference

	stated card.Columns // by the card of a dataset on the Hub
}

func (o Options) claim(ctx context.Context, key cache.Key) error {
	if o.Claim == nil {
		return nil
	}
	return o.Claim(ctx, key)
}

func (o Options) warn(message fault.Text) {
	if o.Warn != nil {
		o.Warn(message)
	}
}

func (o Options) origin() protocol.Origin {
	return protocol.Origin{Time: time.Now().UTC().Truncate(time.Second), Shapes: o.Shapes, DType: o.DType, Compression: string(o.compression()), Reading: o.Reading}
}

func (o Options) compression() part.Compression {
	if o.Compression == "none" {
		return part.None
	}
	return part.Compression(o.Compression)
}

// Check checks the options, as far as that is possible without a source.
func (o Options) Check() error {
	_, err := o.check(Formats())
	return err
}

// prepare checks the options, and looks up the dataset that Like names.
func (c *Converter) prepare(ctx context.Context, o Options) (_ Options, err error) {
	if o.rules, err = o.check(c.readers.Formats); err != nil || o.Like == "" || o.Like == protocol.Off {
		return o, err
	}
	if o.reference, err = c.loadReference(ctx, string(o.Like)); err != nil {
		return o, fault.Errorf("the dataset for %s: %w", fault.Option("like"), err)
	}
	if o.rules, err = reading.New(o.reference.withTypes(o.rules)); err == nil {
		o.rules.Reference = o.reference
	}
	return o, err
}

func (o Options) check(formats source.Formats) (*reading.Rules, error) {
	if o.Format != "" && formats.ByOption(o.Reading).Name == "" {
		return nil, fault.Invalid.Errorf("the value of %s is %.40q; give one of %q", fault.Option("format"), o.Format, formats.OptionValues(source.Text, source.Annotations, source.Archive))
	}
	if o.DType != "" && !schema.DType(o.DType).IsFloat() {
		return nil, fault.Invalid.Errorf("floats cannot be cast to %q; for %s, use float16, float32 or float64", o.DType, fault.Option("dtype"))
	}
	if c := o.compression(); c != part.None && c != part.Zstd {
		return nil, fault.Invalid.Errorf("there is no compression %.40q; for %s, use zstd or none", o.Compression, fault.Option("compression"))
	}
	if err := cache.CheckName(o.Name); o.Name != "" && err != nil {
		return nil, fault.Errorf("for %s, %w", fault.Option("name"), err)
	}
	if err := discover.CheckExclusions(o.Exclude); err != nil {
		return nil, err
	}
	return reading.New(o.Reading)
}

// key returns the cache key of these options and some inputs.
func (o Options) key(inputs ...string) cache.Key { return o.keyOfAll(slices.Values(inputs)) }

// keyOfAll is key for at least one input. It holds only one at a time, since there may be millions.
func (o Options) keyOfAll(inputs iter.Seq[string]) cache.Key {
	var more []string
	o.Query, o.QueryVersion, o.Exclude = "", "", nil // the inputs already depend on them
	o.Files = maps.Clone(o.Files)
	for column, folders := range o.Files { // likewise, and a folder that is moved keeps its key
		o.Files[column] = make(protocol.Strings, len(folders))
	}
	if o.reference != nil {
		fields, _ := json.Marshal(o.reference) // as in a manifest
		o.Like = protocol.Choice(fields)
	}
	if stated, _ := json.Marshal(o.stated); string(stated) != "{}" {
		more = append(more, string(stated))
	}
	if o.OnError == "raise" {
		o.OnError = ""
	}
	if o.Resize != nil { // earlier releases left boxes, points and declared sizes as they were
		more = append(more, "annotations follow")
	}
	recipe := struct {
		Version     int
		Files       []string
		Shapes      map[string]schema.Shape `json:",omitempty"`
		DType       string
		Compression part.Compression `json:",omitempty"`
		protocol.Reading
	}{version, []string{}, o.Shapes, o.DType, o.compression(), o.Reading}
	data, _ := json.Marshal(recipe) // nothing in it can fail to encode, and maps come out sorted
	at, sum := bytes.IndexByte(data, '['), sha256.New()
	sum.Write(data[:at])
	separator := []byte("[")
	for _, some := range []iter.Seq[string]{inputs, slices.Values(more)} {
		for input := range some {
			quoted, _ := json.Marshal(input)
			sum.Write(separator)
			sum.Write(quoted)
			separator[0] = ','
		}
	}
	sum.Write(data[at+1:])
	return cache.Key(hex.EncodeToString(sum.Sum(nil)))
}
