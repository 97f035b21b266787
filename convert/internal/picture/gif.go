package picture

import "strings"

// withOpaquePalette clears the transparency flag of a GIF's first frame, since the decoder would turn that colour black.
// It returns any other data as it is.
func withOpaquePalette(data string) string {
	const header, hasPalette, extension, control = 13, 0x80, 0x21, 0xf9
	if !strings.HasPrefix(data, "GIF8") || len(data) < header {
		return data
	}
	at := header
	if flags := data[10]; flags&hasPalette != 0 {
		at += 6 << (flags & 7)
	}
	for at+3 < len(data) && data[at] == extension {
		if data[at+1] == control {
			return data[:at+3] + string([]byte{data[at+3] &^ 1}) + data[at+4:]
		}
		for at += 2; at < len(data) && data[at] != 0; {
			at += 1 + int(data[at])
		}
		at++
	}
	return data
}
