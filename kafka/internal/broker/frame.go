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
	// maxHandshakeBytes bounds a request before the client has logged in.
	maxHandshakeBytes = 16 << 10
	// maxControlBytes bounds any request but Produce. Decoded, one can take up to
	// decodedRatio times its size.
	maxControlBytes = 4 << 20
	decodedRatio    = 32
	// maxUnservedBytes bounds a request that is decoded only to be refused, unless it is Produce.
	maxUnservedBytes = 16 << 10
	// maxProduceParts bounds the topics, partitions and tags of a produce request.
	maxProduceParts = 50_000
)

// read takes the next request off the connection. The protocol has no response to a
// request that cannot be decoded, so an error ends the connection.
//
// Package kmsg decodes and encodes the bodies. It has frames and headers only as a client
// needs them, so the server's side of those is here.
func (c *call) read() error {
	_ = c.socket.SetReadDeadline(c.deadline(idleTimeout)) // If this fails, so does the read.
	head, err := c.in.Peek(4 + 2 + 2)
	if err != nil {
		return err
	}
	peek := kbin.Reader{Src: head}
	size := int(peek.Int32())
	key := peek.Int16()
	version := peek.Int16()
	if err := c.checkHeader(size, key, version); err != nil {
		return err
	}

	cost := size
	if key != kmsg.Produce.Int16() {
		cost *= decodedRatio
	}
	if err := c.share.acquire(c.ctx, cost); err != nil {
		return err
	}
	frame := c.share.buffer(size)
	*frame = slices.Grow(*frame, 4+size)[:4+size]
	_ = c.socket.SetReadDeadline(c.deadline(frameTimeout))
	resume := c.share.waitForClient()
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

func (c *conn) checkHeader(size int, key, version int16) error {
	name := kmsg.NameForKey(key)
	limit := c.MaxRequestBytes
	api, known := c.apis[key]
	switch {
	case !c.loggedIn():
		limit = maxHandshakeBytes
	case key == kmsg.Produce.Int16():
	case version < api.min || version > api.max:
		limit = min(limit, maxUnservedBytes)
	default:
		limit = min(limit, maxControlBytes)
	}
	switch {
	case size>>16 == 0x1603 && c.TLS == nil:
		return errors.New("it speaks TLS, which this listener was not given")
	case !known || version < 0 || version > kmsg.RequestForKey(key).MaxVersion() && key != kmsg.ApiVersions.Int16():
		return fmt.Errorf("request %d (%s) is not known in version %d, so it cannot be answered", key, name, version)
	case size < minRequestBytes || size > limit:
		return fmt.Errorf("it announced a %s request of %d bytes, where %d to %d are allowed", name, size, minRequestBytes, limit)
	case !c.loggedIn() && !api.beforeLogin:
		return fmt.Errorf("it sent a %s request without logging in by SASL", name)
	}
	return nil
}

// decode reads what follows a request's key and version. Its bytes alias frame.
func (c *call) decode(key, version int16, frame []byte) error {
	in := kbin.Reader{Src: frame}
	c.correlation = in.Int32()
	c.request = kmsg.RequestForKey(key)
	if id := in.NullableString(); id != nil {
		c.clientID = *id
	}
	c.request.SetVersion(version)
	if key == kmsg.ApiVersions.Int16() && version > c.apis[key].max {
		return nil // the client is only asking which versions there are
	}
	if c.request.IsFlexible() {
		kmsg.SkipTags(&in)
	}
	if err := in.Complete(); err != nil {
		return err
	}
	if key == kmsg.Produce.Int16() && len(in.Src) > maxProduceParts && produceParts(in, c.request) > maxProduceParts {
		return fmt.Errorf("it has over %d topics and partitions", maxProduceParts)
	}
	return c.request.ReadFrom(in.Src)
}

// produceParts counts the topics, partitions and tags that decoding a produce request would
// allocate for. kmsg takes no limit, and allocates many times the size of a request that is
// all empty partitions, which fails TestAProduceRequestHasFewParts.
func produceParts(in kbin.Reader, req kmsg.Request) (parts int) {
	flexible := req.IsFlexible()
	arrayLen := in.ArrayLen
	skipString := in.UnsafeNullableString
	skipBytes := in.NullableBytes
	if flexible {
		arrayLen = in.CompactArrayLen
		skipString = in.UnsafeCompactNullableString
		skipBytes = in.CompactNullableBytes
	}
	each := func(n int32, skip func()) {
		parts += int(min(max(n, 0), maxProduceParts+1))
		for ; n > 0 && parts <= maxProduceParts; n-- {
			skip()
		}
	}
	skipTag := func() {
		in.Uvarint() // its number
		in.Span(int(in.Uvarint()))
	}
	skipTags := func() {
		if flexible {
			each(int32(min(in.Uvarint(), maxProduceParts+1)), skipTag)
		}
	}
	skipPartition := func() {
		in.Int32() // its index
		skipBytes()
		skipTags()
	}
	skipTopic := func() {
		if req.GetVersion() >= 13 {
			in.Uuid()
		} else {
			skipString()
		}
		each(arrayLen(), skipPartition)
		skipTags()
	}
	if req.GetVersion() >= 3 {
		skipString() // the transactional id
	}
	in.Span(2 + 4) // acks and timeout
	each(arrayLen(), skipTopic)
	skipTags()
	return parts
}

// respond sends the response. held is the share of the budget that pays for its buffer.
func (c *call) respond(response kmsg.Response, held *share) error {
	if c.noResponse {
		return c.closeReason
	}
	frame := held.buffer(c.responseBytes)
	*frame = slices.Grow(*frame, c.responseBytes)
	*frame = kbin.AppendInt32(*frame, 0) // the size, which is known last
	*frame = kbin.AppendInt32(*frame, c.correlation)
	// A client must be able to read ApiVersions before it knows any.
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		*frame = append(*frame, 0) // no tags
	}
	*frame = response.AppendTo(*frame)
	binary.BigEndian.PutUint32(*frame, uint32(len(*frame)-4))

	resume := held.waitForClient()
	defer resume()
	_ = c.socket.SetWriteDeadline(time.Now().Add(frameTimeout)) // If this fails, so does the write.
	if _, err := c.socket.Write(*frame); err != nil {
		return err
	}
	return c.closeReason
}
