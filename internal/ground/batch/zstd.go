package batch

import (
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

// These pools are shared by the whole process, whose tests may run in
// testing/synctest bubbles. A channel made in a bubble is fatal to use anywhere
// else, while one made outside is usable everywhere. So:
//
//   - Encoders stream with a concurrency of one, which needs neither channel nor
//     goroutine. EncodeAll would make a channel.
//   - A decoder always has a channel, so one made in a bubble is used once and
//     never pooled. DecodeAll starts no goroutine, so there is nothing to close.
var (
	zstdEncoders sync.Pool // *zstdEncoder
	zstdDecoders sync.Pool // *zstd.Decoder
)

// zstdWindowBytes sets the memory of a pooled encoder. Batches are seldom larger.
const zstdWindowBytes = 1 << 20

type zstdEncoder struct {
	w   *zstd.Encoder
	out sink
}

func compressZstd(dst, src []byte) ([]byte, error) {
	e, ok := zstdEncoders.Get().(*zstdEncoder)
	if !ok {
		w, err := zstd.NewWriter(nil,
			zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(zstdWindowBytes),
			zstd.WithEncoderCRC(false)) // The batch has its own.
		if err != nil {
			return dst, err
		}
		e = &zstdEncoder{w: w}
	}
	defer zstdEncoders.Put(e)
	e.w.ResetContentSize(&e.out, int64(len(src)))
	return e.out.compress(dst, src, e.w)
}

func decompressZstd(buf, src []byte) ([]byte, error) {
	d, shareable := zstdDecoders.Get().(*zstd.Decoder)
	if !shareable {
		var err error
		d, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxBytes))
		if err != nil {
			return nil, err
		}
		shareable = !maybeInBubble()
	}
	if shareable {
		defer zstdDecoders.Put(d)
	}
	return d.DecodeAll(withinMaxWindow(src), buf)
}

// withinMaxWindow returns src, or a copy that asks for a window of MaxBytes if src asks for more.
// Java's client asks for 128 MiB at level 22, however little it sends. The decoder has one limit
// for the window and the output, and records within MaxBytes cannot refer further back than that.
func withinMaxWindow(src []byte) []byte {
	const atWindow, maxWindow = 5, (26 - 10) << 3 // as RFC 8878 spells 1<<26
	var frame zstd.Header
	if frame.Decode(src) != nil || frame.SingleSegment || frame.WindowSize <= MaxBytes {
		return src
	}
	src = slices.Clone(src)
	src[atWindow] = maxWindow
	return src
}

// maybeInBubble reports whether the caller could be in a testing/synctest
// bubble. The runtime offers no way to ask, but a bubble's clock has no monotonic
// reading and starts in the year 2000. Either sign is enough, because a wrong yes
// costs only speed.
func maybeInBubble() bool {
	now := time.Now()
	return now == now.Round(0) || now.Year() == 2000 // Equal would ignore the monotonic reading.
}
