package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	minRequestBytes = 10 // a header
	// maxGreetingBytes bounds a request before the client has logged in.
	maxGreetingBytes = 16 << 10
	// maxControlBytes bounds any request but Produce. Decoded, one can take up to
	// decodedRatio times its size.
	maxControlBytes = 4 << 20
	decodedRatio    = 32
	// maxProduceParts bounds the topics, partitions and tags of a produce request.
	maxProduceParts = 50_000
)

// read takes the next request off the connection. The protocol has no response to a
// request that cannot be decoded, so an error ends the connection.
func (c *call) read() error {
	_ = c.socket.SetReadDeadline(c.deadline(idleTime)) // the read fails too
	head, err := c.in.Peek(4 + 2 + 2)
	if err != nil {
		return err
	}
	peek := kbin.Reader{Src: head}
	size := int(peek.Int32())
	key := peek.Int16()
	version := peek.Int16()
	if err := c.admit(size, key, version); err != nil {
		return err
	}

	cost := size
	if key != kmsg.Produce.Int16() {
		cost *= decodedRatio
	}
	if err := c.lease.await(c.ctx, cost); err != nil {
		return err
	}
	frame := c.lease.buffer(size)
	*frame = slices.Grow(*frame, 4+size)[:4+size]
	_ = c.socket.SetReadDeadline(c.deadline(frameTime))
	resume := c.lease.stall()
	_, err = io.ReadFull(c.in, *frame)
	resume()
	if err != nil {
		return err
	}
	if err := c.decode(key, version, (*frame)[len(head):]); err != nil {
		return fmt.Errorf("a %s request of version %d is malformed: %w", kmsg.NameForKey(key), version, err)
	}
	return nil
}

func (c *conn) admit(size int, key, version int16) error {
	name := kmsg.NameForKey(key)
	limit := c.MaxRequestBytes
	switch {
	case !c.loggedIn():
		limit = maxGreetingBytes
	case key != kmsg.Produce.Int16():
		limit = min(limit, maxControlBytes)
	}
	switch api, served := c.apis[key]; {
	case size>>16 == 0x1603 && c.TLS == nil:
		return errors.New("it speaks TLS, which this listener was not given")
	case size < minRequestBytes || size > limit:
		return fmt.Errorf("it announced a request of %d bytes, where %d to %d are allowed", size, minRequestBytes, limit)
	case !served || version < api.min || version > api.max && key != kmsg.ApiVersions.Int16():
		return fmt.Errorf("request %d (%s) is not served in version %d", key, name, version)
	case !c.loggedIn() && !api.greets:
		return fmt.Errorf("it sent a %s request without logging in by SASL", name)
	}
	return nil
}

// decode reads what follows a request's key and version. Its bytes alias frame.
func (c *call) decode(key, version int16, frame []byte) error {
	in := kbin.Reader{Src: frame}
	c.correlation, c.request = in.Int32(), kmsg.RequestForKey(key)
	if id := in.NullableString(); id != nil {
		c.clientID = *id
	}
	c.request.SetVersion(version)
	if version > c.apis[key].max {
		return nil // the client is only asking which versions there are
	}
	if c.request.IsFlexible() {
		kmsg.SkipTags(&in)
	}
	if err := in.Complete(); err != nil {
		return err
	}
	if key == kmsg.Produce.Int16() && len(in.Src) > maxProduceParts && produceParts(in, c.request.IsFlexible()) > maxProduceParts {
		return fmt.Errorf("it has over %d topics and partitions", maxProduceParts)
	}
	return c.request.ReadFrom(in.Src)
}

// produceParts counts what decoding would allocate for. A produce request is too large
// to be charged for the worst case.
func produceParts(in kbin.Reader, flexible bool) (parts int) {
	array := in.ArrayLen
	text := in.UnsafeNullableString
	bytes := in.NullableBytes
	if flexible {
		array = in.CompactArrayLen
		text = in.UnsafeCompactNullableString
		bytes = in.CompactNullableBytes
	}
	each := func(n int32, visit func()) {
		for parts += int(min(max(n, 0), maxProduceParts+1)); n > 0 && parts <= maxProduceParts; n-- {
			visit()
		}
	}
	tags := func() {
		if flexible {
			each(int32(min(in.Uvarint(), maxProduceParts+1)), func() { in.Uvarint(); in.Span(int(in.Uvarint())) })
		}
	}
	text()
	in.Span(2 + 4) // acks and timeout
	each(array(), func() {
		text()
		each(array(), func() { in.Int32(); bytes(); tags() })
		tags()
	})
	tags()
	return parts
}

// respond sends the response, which holds what held stands for.
func (c *call) respond(response kmsg.Response, held *lease) error {
	if c.silent {
		return c.thenDrop
	}
	frame := held.buffer(c.responseBytes)
	*frame = kbin.AppendInt32(append(slices.Grow(*frame, c.responseBytes), 0, 0, 0, 0), c.correlation)
	// A client must be able to read ApiVersions before it knows any.
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		*frame = append(*frame, 0) // no tags
	}
	*frame = response.AppendTo(*frame)
	binary.BigEndian.PutUint32(*frame, uint32(len(*frame)-4))

	defer held.stall()()
	_ = c.socket.SetWriteDeadline(time.Now().Add(frameTime)) // the write fails too
	if _, err := c.socket.Write(*frame); err != nil {
		return err
	}
	return c.thenDrop
}
