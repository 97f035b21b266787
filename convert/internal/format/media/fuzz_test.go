package media

import "testing"

// FuzzCheck checks that no bytes make the readers of containers panic or hang.
func FuzzCheck(f *testing.F) {
	for _, start := range []string{"RIFF\x10\x00\x00\x00WAVEfmt \x01\x00\x00\x00", "RIFF\x00\x00\x00\x00AVI ", "OggS", "\x1a\x45\xdf\xa3\x81\x00", "fLaC\x80\x00\x00\x22",
		"ID3\x04\x00\x00\x00\x00\x00\x00\xff\xfb\x90\x00Xing", "\x00\x00\x00\x08ftyp\x00\x00\x00\x01mdat"} {
		f.Add(start + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01")
	}
	f.Fuzz(func(t *testing.T, data string) {
		if err := Check(data, Audio); err == nil && data == "" {
			t.Error("an empty file has passed")
		}
	})
}
