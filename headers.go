package streambed

import "slices"

// A HeaderCarrier reads and writes a message's headers as text. It is the TextMapCarrier that
// OpenTelemetry's propagators take:
//
//	propagator.Inject(ctx, streambed.Carrier(&message.Headers))
//	ctx = propagator.Extract(ctx, streambed.Carrier(&record.Headers))
//
// Keys are compared exactly, as Kafka compares them.
type HeaderCarrier struct {
	headers *[]Header
}

// Carrier returns a carrier over *headers. With a nil pointer it has no headers, and keeps none.
func Carrier(headers *[]Header) HeaderCarrier { return HeaderCarrier{headers} }

func (c HeaderCarrier) all() []Header {
	if c.headers == nil {
		return nil
	}
	return *c.headers
}

// Get returns the value of the last header that has the key, or "" if there is none.
func (c HeaderCarrier) Get(key string) string {
	for _, h := range slices.Backward(c.all()) {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

// Set replaces all the headers that have the key with one, which comes last. It makes a new
// slice, so messages that share the old one are not changed.
func (c HeaderCarrier) Set(key, value string) {
	if c.headers == nil {
		return
	}
	headers := make([]Header, 0, len(*c.headers)+1)
	for _, h := range *c.headers {
		if h.Key != key {
			headers = append(headers, h)
		}
	}
	*c.headers = append(headers, Header{Key: key, Value: []byte(value)})
}

// Keys returns the headers' keys, sorted, and each once.
func (c HeaderCarrier) Keys() []string {
	keys := make([]string, len(c.all()))
	for i, h := range c.all() {
		keys[i] = h.Key
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
