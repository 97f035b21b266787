package hashcache

import (
	"crypto/sha256"
	"encoding/hex"
)

// Digest is a file's SHA-256. It is zero until that is known.
type Digest [sha256.Size]byte

// ParseDigest returns the zero Digest unless text is a SHA-256 in hex.
func ParseDigest(text string) Digest {
	if sum, err := hex.DecodeString(text); err == nil && len(sum) == sha256.Size {
		return Digest(sum)
	}
	return Digest{}
}

// IsKnown reports whether d is not zero.
func (d Digest) IsKnown() bool { return d != Digest{} }

// String returns d in hex, or "" if it is not known.
func (d Digest) String() string {
	if !d.IsKnown() {
		return ""
	}
	return hex.EncodeToString(d[:])
}
