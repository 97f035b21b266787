// Package auth says who may call a server, by its local user, or from files of tokens and certificates.
//
// The files are read again when they change, so secrets rotate without a restart. No error and no
// log line quotes them.
package auth

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const minToken = 16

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

// Tokens knows the callers. A nil Tokens lets anyone write. It is safe for concurrent use.
type Tokens struct{ file *watched[callers] }

// callers are found by the hash of a token, so the time that takes tells nothing of one.
type callers map[[sha256.Size]byte]Caller

// LoadTokens reads a file whose lines are a role, a token and perhaps a name.
func LoadTokens(path string, log *slog.Logger) (*Tokens, error) {
	file, err := watch(log, func(contents [][]byte) (callers, error) { return parseTokens(contents[0]) }, []string{"--tokens"}, path)
	if err == nil && len(file.value) == 0 {
		err = errors.New("--tokens has no token; add a line such as: read TOKEN trainers")
	}
	return &Tokens{file}, err
}

var tokenForm = regexp.MustCompile(`^[\w.~+/-]+=*$`) // RFC 6750

func parseTokens(data []byte) (callers, error) {
	all := make(callers)
	for i, line := range strings.Split(strings.TrimPrefix(string(data), "\ufeff"), "\n") {
		words, where := strings.Fields(line), fmt.Sprint("line ", i+1)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		role := map[string]Role{"read": Read, "write": Write}[words[0]]
		if role == Anyone || len(words) < 2 || len(words) > 3 {
			return nil, fmt.Errorf("--tokens: %s is not of the form ROLE TOKEN [NAME], where ROLE is read or write", where)
		}
		if len(words[1]) < minToken || !tokenForm.MatchString(words[1]) {
			return nil, fmt.Errorf("--tokens: %s: a token is at least %d letters, digits and -._~+/; make one with: openssl rand -hex 32", where, minToken)
		}
		hash := sha256.Sum256([]byte(words[1]))
		if _, repeated := all[hash]; repeated {
			return nil, fmt.Errorf("--tokens: %s repeats an earlier token; give each token one role", where)
		}
		all[hash] = Caller{append(words, where)[2], role}
	}
	return all, nil
}

// tokenIn reads an authorization header. A browser cannot send a bearer token, so one also counts
// as the password of any user.
func tokenIn(header string) (token string, found bool) {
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

// Bearer returns the header for the later calls of a caller whom Identify has accepted.
func (t *Tokens) Bearer(header string) string {
	if t == nil { // the password may be anything, even what no header can hold
		return "Bearer none"
	}
	token, _ := tokenIn(header)
	return "Bearer " + token
}

// Identify returns the caller who sent an authorization header.
func (t *Tokens) Identify(header string) (Caller, error) {
	if t == nil {
		return Caller{Role: Write}, nil
	}
	token, found := tokenIn(header)
	if !found {
		return Caller{}, fault.Unauthenticated.Errorf(`this server needs a token; set FLIGHTSRV_TOKEN, or send the header "authorization: Bearer TOKEN"`)
	}
	caller, known := t.file.get()[sha256.Sum256([]byte(token))]
	if !known {
		return caller, fault.Unauthenticated.Errorf("this server does not know the token; check it against the server's --tokens file")
	}
	return caller, nil
}

// May says why the caller may not make a call that needs a role.
func (c Caller) May(need Role, call string) error {
	if c.Role < need {
		return fault.Denied.Errorf("the token may only read, and %s needs one that may write; open a dataset that is converted, or use such a token", call)
	}
	return nil
}
