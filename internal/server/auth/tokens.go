// Package auth authenticates a server's callers by local user, token or certificate.
//
// Files are reloaded when they change, so secrets rotate without a restart. Errors and logs never quote their contents.
package auth

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"log/slog"
	"regexp"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const minTokenLength = 16

// Role is what a caller may do. Each includes those before it.
type Role int

// The roles.
const (
	Anyone Role = iota
	Read
	Write
)

// Caller is the holder of a token.
type Caller struct {
	Name string // for logs; empty if the server takes no tokens
	Role Role
}

// Tokens maps tokens to callers. A nil Tokens lets anyone write. It is safe for concurrent use.
type Tokens struct{ file *reloader[callers] }

// callers is keyed by a token's hash, so the time of a lookup reveals nothing about a token.
type callers map[[sha256.Size]byte]Caller

// LoadTokens reads a file whose lines are a role, a token and perhaps a name.
func LoadTokens(path string, log *slog.Logger) (*Tokens, error) {
	file, err := newReloader(log, func(contents [][]byte) (callers, error) { return parseTokens(contents[0]) }, []string{"tokens"}, path)
	if err == nil && len(file.value) == 0 {
		err = fault.Errorf("%s has no token; add a line such as: read TOKEN trainers", fault.Setting("tokens"))
	}
	return &Tokens{file}, err
}

var tokenPattern = regexp.MustCompile(`^[\w.~+/-]+=*$`) // RFC 6750

func parseTokens(data []byte) (callers, error) {
	all, file := make(callers), fault.Setting("tokens")
	for i, line := range strings.Split(strings.TrimPrefix(string(data), "\ufeff"), "\n") {
		words, where := strings.Fields(line), fmt.Sprint("line ", i+1)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		role := map[string]Role{"read": Read, "write": Write}[words[0]]
		if role == Anyone || len(words) < 2 || len(words) > 3 {
			return nil, fault.Errorf("%s: %s is not of the form ROLE TOKEN [NAME], where ROLE is read or write", file, where)
		}
		if len(words[1]) < minTokenLength || !tokenPattern.MatchString(words[1]) {
			return nil, fault.Errorf("%s: %s: a token is at least %d letters, digits and -._~+/; make one with: openssl rand -hex 32", file, where, minTokenLength)
		}
		hash := sha256.Sum256([]byte(words[1]))
		if _, repeated := all[hash]; repeated {
			return nil, fault.Errorf("%s: %s repeats an earlier token; give each token one role", file, where)
		}
		all[hash] = Caller{append(words, where)[2], role}
	}
	return all, nil
}

// parseHeader returns the token in an authorization header. A browser cannot send a bearer token, so a token is also
// accepted as the password of any user.
func parseHeader(header string) (token string, found bool) {
	scheme, token, _ := strings.Cut(header, " ")
	switch token = strings.TrimSpace(token); strings.ToLower(scheme) {
	case "bearer":
		return token, true
	case "basic":
		pair, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(token, "="))
		_, token, _ = strings.Cut(string(pair), ":")
		return token, true
	}
	return "", false
}

// Bearer turns a header that Identify has accepted into the header for the caller's later calls.
func (t *Tokens) Bearer(header string) string {
	if t == nil { // the password was not checked, and may be invalid in a header
		return "Bearer none"
	}
	token, _ := parseHeader(header)
	return "Bearer " + token
}

// Identify returns the caller who sent an authorization header.
func (t *Tokens) Identify(header string) (Caller, error) {
	if t == nil {
		return Caller{Role: Write}, nil
	}
	token, found := parseHeader(header)
	if !found {
		return Caller{}, fault.Unauthenticated.Errorf(`this server needs a token; set FLIGHTSRV_TOKEN, or send the header "authorization: Bearer TOKEN"`)
	}
	caller, known := t.file.get()[sha256.Sum256([]byte(token))]
	if !known {
		return caller, fault.Unauthenticated.Errorf("this server does not know the token; check it against the server's %s file", fault.Setting("tokens"))
	}
	return caller, nil
}

// Authorize returns an error if the caller lacks the role that a call needs.
func (c Caller) Authorize(need Role, call string) error {
	if c.Role < need {
		return fault.Denied.Errorf("the token may only read, and %s needs one that may write; open a dataset that is converted, or use such a token", call)
	}
	return nil
}
