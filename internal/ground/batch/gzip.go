package batch

import (
	"sync"

	"github.com/klauspost/compress/gzip"
)

type gzipEncoder struct {
	w   *gzip.Writer
	out sink
}

type gzipDecoder struct {
	r  gzip.Reader
	in source
}

var (
	gzipEncoders = sync.Pool{New: func() any { return &gzipEncoder{w: gzip.NewWriter(nil)} }}
	gzipDecoders = sync.Pool{New: func() any { return new(gzipDecoder) }}
)

func compressGzip(dst, src []byte) ([]byte, error) {
	e := gzipEncoders.Get().(*gzipEncoder)
	defer gzipEncoders.Put(e)
	e.w.Reset(&e.out)
	return e.out.compress(dst, src, e.w)
}

func decompressGzip(buf, src []byte) ([]byte, error) {
	d := gzipDecoders.Get().(*gzipDecoder)
	defer gzipDecoders.Put(d)
	d.in.Reset(src)
	defer d.in.Reset(nil)
	if err := d.r.Reset(&d.in); err != nil {
		return nil, err
	}
	return d.in.decompress(buf, &d.r)
}
