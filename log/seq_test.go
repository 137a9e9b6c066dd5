package log_test

import (
	"math"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

func TestSeqsCompareByCommitFirst(t *testing.T) {
	ascending := []log.Seq{{}, {Commit: 1, Timeline: 9, Index: 9}, {Commit: 2, Timeline: 1, Index: 8}, {Commit: 2, Timeline: 2}, {Commit: 2, Timeline: 2, Index: 1}}
	for i, a := range ascending {
		for j, b := range ascending {
			expect.Equal(t, a.Compare(b), min(max(i-j, -1), 1))
		}
	}
}

func TestOnlyASeqsOwnTextIsRead(t *testing.T) {
	for _, text := range []string{"7", "7-1", "7-1-", "7-1-ab ", "7-1-AB", "07-1-ab", "-7-1-ab", "7-1-ab-2", "7-1-10000000000000000"} {
		seq := log.Seq{Commit: 5}
		expect.Error(t, seq.UnmarshalText([]byte(text)), streambed.ErrInvalid, text)
		expect.Equal(t, seq, log.Seq{Commit: 5})
	}
	for text, want := range map[string]log.Seq{"": {}, "0-0-0": {}, "7-1-ab": {Commit: 7, Index: 1, Timeline: 0xab}} {
		seq := log.Seq{Commit: 5}
		expect.OK(t, seq.UnmarshalText([]byte(text)))
		expect.Equal(t, seq, want)
	}
}

func FuzzSeqText(f *testing.F) {
	f.Add("7-1-ab")
	f.Add(log.Seq{Commit: math.MaxUint64, Timeline: math.MaxUint64, Index: math.MaxUint64}.String())
	f.Add("7-1-0x1")
	f.Fuzz(func(t *testing.T, text string) {
		var seq log.Seq
		if err := seq.UnmarshalText([]byte(text)); err == nil && text != "" && seq.String() != text {
			t.Errorf("%q was read as %s", text, seq)
		}
	})
}
