package settings

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 1 << 20

// readDecoded reads a file of up to 1 MiB through decode.
func readDecoded(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB: check that it is the right file", path)
	}
	if data, err = decode(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

// decode turns UTF-16 into UTF-8 and drops a byte-order mark. Other bytes stay as they are.
func decode(data []byte) ([]byte, error) {
	if text, ok := bytes.CutPrefix(data, []byte("\ufeff")); ok {
		return text, nil // the decoder would replace invalid bytes
	}
	unmarked := encoding.Nop
	switch {
	case len(data) < 2:
	case data[0] != 0 && data[1] == 0:
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case data[0] == 0 && data[1] != 0:
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unmarked.NewDecoder()), data)
	return text, err
}

// readText reads a file as UTF-8. It refuses a legacy encoding, since a wrong
// guess at one would change a prefix or a password.
func readText(path string) ([]byte, error) {
	data, err := readDecoded(path)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s:%d: not UTF-8 or UTF-16 text: save the file as UTF-8", path, number)
		}
	}
	return data, nil
}
