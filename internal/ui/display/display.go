// Package display formats values for people. It escapes users' text, so that the text cannot move the cursor, forge a
// line, reverse the writing direction or break a table.
package display

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Name quotes a name or a path if it is empty or has unprintable characters.
func Name(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// Message returns text as one line, with escapes such as \n for unprintable characters. Invalid UTF-8 becomes U+FFFD.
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

// JSON returns a writer that escapes the unprintable characters that JSON allows in strings. The values stay the same.
// No write may end inside a character.
func JSON(out io.Writer) io.Writer { return jsonWriter{out} }

type jsonWriter struct{ out io.Writer }

func (w jsonWriter) Write(data []byte) (int, error) {
	escaped := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if r < ' ' || unicode.IsGraphic(r) { // control characters here are only whitespace between values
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

// FirstFew lists up to limit items of users' text.
func FirstFew(items []string, limit int) string {
	shown := make([]string, min(len(items), limit))
	for i := range shown {
		shown[i] = Name(items[i])
	}
	if len(items) > limit {
		shown = append(shown, "...")
	}
	return strings.Join(shown, ", ")
}
