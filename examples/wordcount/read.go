package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A record's size is bounded and a line's is not, so text is cut at the first gap
// between words after passageBytes.
const (
	passageBytes = 4 << 10
	maxWordBytes = 1 << 20
)

// readPassages yields all of the text, in pieces that split no word. It refuses
// bytes that do not decode, since their words would come out in fragments.
func readPassages(in io.Reader) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		text := bufio.NewReader(transform.NewReader(in, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
		var passage strings.Builder
		for line, wordBytes := 1, 0; ; {
			r, size, err := text.ReadRune()
			switch {
			case errors.Is(err, io.EOF):
				yield(passage.String(), nil)
				return
			case err != nil:
			case r == 0, r == utf8.RuneError: // which the decoder puts in place of bad bytes
				err = fmt.Errorf("line %d is not UTF-8 text; save it as UTF-8, or convert it with iconv", line)
			case separates(r):
				wordBytes = 0
			default:
				wordBytes += size
				if wordBytes > maxWordBytes {
					err = fmt.Errorf("line %d has a word of more than %d bytes", line, maxWordBytes)
				}
			}
			if err != nil {
				yield("", err)
				return
			}
			if r == '\n' {
				line++
			}
			passage.WriteRune(r)
			if wordBytes == 0 && passage.Len() >= passageBytes {
				if !yield(passage.String(), nil) {
					return
				}
				passage.Reset()
			}
		}
	}
}
