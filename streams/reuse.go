package streams

import (
	"reflect"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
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
	topic  declaration
	role   run.Role
	step   step
	handle any // has the source's types in it
}

// A declaration is a topic without its types. A codec that was refused is nil.
type declaration struct {
	name       string
	config     log.Config
	key, value namedCodec
}

type namedCodec interface{ Name() string }

func declarationOf[K, V any](topic *streambed.Topic[K, V]) declaration {
	checked, _ := typedTopic(topic)
	return declaration{topic.Name, checked.Spec.Config, checked.Key, checked.Value}
}

// sameCodec does not go by name, which codecs that read differently can share.
func sameCodec(a, b namedCodec) bool {
	return (a == nil || reflect.ValueOf(a).Comparable()) && a == b
}

func remember[H Result](t *Topology, topic declaration, role run.Role, handle H) H {
	if t != nil {
		if t.sources == nil {
			t.sources = map[sourceKey]sourceUse{}
		}
		t.sources[sourceKey{topic.name, role != run.Stream}] = sourceUse{topic, role, handle.source(), handle}
	}
	return handle
}

// reused returns the handle that the topology already has for this source.
func reused[H any](t *Topology, topic declaration, role run.Role, opts []Option) (handle H, ok bool) {
	if t == nil {
		return handle, false
	}
	use, exists := t.sources[sourceKey{topic.name, role != run.Stream}]
	handle, ok = use.handle.(H)
	if exists {
		use.again(topic, ok && use.role == role && len(opts) == 0 && role != run.Versioned)
	}
	return handle, ok
}

// again adds a second reader's settings to the source's, if it reads alike.
func (use sourceUse) again(topic declaration, alike bool) {
	if !alike || !sameCodec(use.topic.key, topic.key) || !sameCodec(use.topic.value, topic.value) {
		use.step.refuse("%s is read again at %s, with other types, options or codec values; use the handle from this step",
			topic.name, callSite())
		return
	}
	reader := use.step.node
	if reader.Source == nil { // it is a table's step
		reader = reader.Inputs[0]
	}
	err := topiclog.Validate(topic.name, topic.config)
	if err == nil {
		reader.Source.Config, err = topiclog.Merge(topic.name, reader.Source.Config, topic.config)
	}
	use.step.check(err)
}
