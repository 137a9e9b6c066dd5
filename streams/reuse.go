package streams

import (
	"reflect"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/run"
)

// A topology reads a topic at most once as a stream and once as a table, because
// it keeps an offset for each.
type sourceKey struct {
	topic string
	table bool
}

type sourceUse struct {
	topic  *declaration
	role   run.Role
	handle *handle
}

// A declaration is a topic that a step reads, without its types.
type declaration struct {
	name   string
	config log.Config
	spec   *typed.Spec
	err    error // what is wrong with it
	keys   keyForm
	values valueForm
	// A codec that was refused is nil.
	keyCodec, valueCodec namedCodec
}

type namedCodec interface{ Name() string }

//go:noinline
func declarationOf[K, V any](topic *streambed.Topic[K, V]) *declaration {
	checked, err := typed.New(topic.Name, topic.Key, topic.Value, topic.Config, topic.Partitioner)
	return &declaration{topic.Name, topic.Config, &checked.Spec, err, keysBy(topic.Key), valuesBy(topic.Value), checked.Key, checked.Value}
}

// sameCodec does not go by name, which codecs that read differently can share.
func sameCodec(a, b namedCodec) bool {
	return (a == nil || reflect.ValueOf(a).Comparable()) && a == b
}

func (t *Topology) remember(topic *declaration, role run.Role, h *handle) *handle {
	if t != nil {
		if t.sources == nil {
			t.sources = map[sourceKey]sourceUse{}
		}
		t.sources[sourceKey{topic.name, role != run.Stream}] = sourceUse{topic, role, h}
	}
	return h
}

// reused returns the handle that the topology already has for this source, if that has the same types.
func (t *Topology) reused(topic *declaration, role run.Role, opts []Option) (_ *handle, ok bool) {
	if t == nil {
		return nil, false
	}
	use, exists := t.sources[sourceKey{topic.name, role != run.Stream}]
	if !exists {
		return nil, false
	}
	ok = use.topic.keys.of.Equal(topic.keys.of) && use.topic.values.of.Equal(topic.values.of)
	use.again(topic, ok && use.role == role && len(opts) == 0 && role != run.Versioned)
	return use.handle, ok
}

// again adds a second reader's settings to the source's, if it reads alike.
func (use sourceUse) again(topic *declaration, alike bool) {
	if !alike || !sameCodec(use.topic.keyCodec, topic.keyCodec) || !sameCodec(use.topic.valueCodec, topic.valueCodec) {
		use.handle.step.refuse("%s is read again at %s, with other types, options or codec values; use the handle from this step",
			topic.name, callSite())
		return
	}
	reader := use.handle.step.node
	if reader.Source == nil { // it is a table's step
		reader = reader.Inputs[0]
	}
	err := topiclog.Validate(topic.name, topic.config)
	if err == nil {
		reader.Source.Config, err = topiclog.Merge(topic.name, reader.Source.Config, topic.config)
	}
	use.handle.step.check(err)
}
