package auth

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const reader, writer = "0123456789abcdef", "fedcba9876543210=="

func TestIdentify(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tokens")
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("\ufeff# callers\r\nread " + reader + " trainers\r\n\nwrite " + writer)
	tokens, err := LoadTokens(path, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	check := func(header string, want Caller) {
		t.Helper()
		if got, err := tokens.Identify(header); got != want || errors.Is(err, fault.Unauthenticated) != (want == Caller{}) {
			t.Errorf("%q: got %v, %v; want %v", header, got, err, want)
		}
	}
	check("Bearer "+reader, Caller{"trainers", Read})
	check("basic "+base64.StdEncoding.EncodeToString([]byte("anyone:"+writer)), Caller{"line 4", Write})
	check("Bearer "+reader+"0", Caller{})
	check(reader, Caller{})

	write("malformed")
	check("Bearer "+reader, Caller{"trainers", Read})
	write("write " + writer + " admin")
	check("Bearer "+reader, Caller{})
	check("Bearer "+writer, Caller{"admin", Write})
}

func TestAnErrorMentionsTheSettingAndNoToken(t *testing.T) {
	for _, text := range []string{reader, "admin " + reader, "read " + reader + " two names", "read " + reader + "!", "read short", "read " + reader + "\nwrite " + reader} {
		_, err := parseTokens([]byte(text))
		if err == nil || fault.TextOf(err)[0].Setting != "tokens" || strings.Contains(err.Error(), reader) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

// FuzzTokens checks that a file admits only tokens that are in it, each with the role before it.
func FuzzTokens(f *testing.F) {
	f.Add("read " + reader + " trainers\n# write " + writer)
	f.Add("\ufeffwrite\t" + writer + "\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		all, _ := parseTokens([]byte(text))
		for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
			if words := strings.Fields(line); len(words) > 1 && len(words[1]) >= minTokenLength {
				token, _ := parseHeader("Bearer " + words[1])
				if hash := sha256.Sum256([]byte(token)); map[Role]string{Read: "read", Write: "write"}[all[hash].Role] == words[0] {
					delete(all, hash)
				}
			}
		}
		if len(all) > 0 {
			t.Errorf("it admits %v", all)
		}
	})
}
