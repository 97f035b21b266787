// Package display puts values in the form that people are shown. It keeps users' text from
// moving the cursor, forging a line, reversing what follows it or breaking a table.
package display

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Name quotes a name or a path, if it would not show as it is.
func Name(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// Message returns text as one line, with escapes such as \n and \u202e for what would not show as it is.
// Bytes that are not UTF-8 become U+FFFD.
func Message(text string) string {
	var out strings.Builder
	for _, r := range strings.ToValidUTF8(text, "\uFFFD") {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// JSON returns a writer that also escapes the characters which JSON allows in a string, but which would
// not show as they are. The values stay the same. No write may end inside a character.
func JSON(out io.Writer) io.Writer { return jsonWriter{out} }

type jsonWriter struct{ out io.Writer }

func (w jsonWriter) Write(data []byte) (int, error) {
	escaped := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if r < ' ' || unicode.IsGraphic(r) { // the encoder has escaped the first, except between values
			escaped = append(escaped, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	if _, err := w.out.Write(escaped); err != nil {
		return 0, err
	}
	return len(data), nil
}
