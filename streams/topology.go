package streams

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/run"
)

// A Topology is an application's steps. Building one touches no database and
// returns no errors: [Start] reports every mistake at once. It is built on one
// goroutine, and can then be started any number of times.
type Topology struct {
	name     string
	nodes    []*run.Node
	mistakes []error
	sources  map[sourceKey]sourceUse
}

// New returns an empty topology. The name, which follows the rule for topics, is
// what the application's state and offsets are stored under.
func New(name string) *Topology { return &Topology{name: name} }

// A step is a node of a topology. Every handle holds one.
type step struct {
	_        [0]func() // so that handles are not comparable, and can gain any field
	topology *Topology // nil in a handle that was not made by a step
	node     *run.Node
}

// add declares a step, and names it by its kind and the line that declares it.
func (t *Topology) add(kind string, inputs ...step) step {
	n := &run.Node{Label: kind, Name: fmt.Sprintf("%s (%s)", kind, callSite())}
	s := step{topology: t, node: n}
	if t == nil {
		return s
	}
	n.ID = len(t.nodes)
	t.nodes = append(t.nodes, n)
	for _, in := range inputs {
		if in.topology == t {
			n.Inputs = append(n.Inputs, in.node)
		} else {
			s.refuse("an input is a zero handle, or belongs to another topology")
		}
	}
	return s
}

// then declares a step that reads s and others.
func (s step) then(kind string, others ...step) step {
	t := s.topology
	for _, other := range others {
		t = cmp.Or(t, other.topology)
	}
	return t.add(kind, append([]step{s}, others...)...)
}

func callSite() string {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	self, more := frames.Next()
	prefix := strings.TrimSuffix(self.Function, "callSite")
	frame := self
	for more && strings.HasPrefix(frame.Function, prefix) {
		frame, more = frames.Next()
	}
	return fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
}

// refuse records a mistake in the step.
func (s step) refuse(format string, args ...any) {
	if t := s.topology; t != nil {
		t.mistakes = append(t.mistakes,
			errs.New(errs.Invalid, "application %s: step %s: %w", t.name, s.node.Name, fmt.Errorf(format, args...)))
	}
}

// check records err, if there is one, as a mistake in the step.
func (s step) check(err error) {
	if err != nil {
		s.refuse("%w", errs.Bare(err))
	}
}

// needs records a function that is missing.
func (s step) needs(given bool) step {
	if !given {
		s.refuse("its function is nil")
	}
	return s
}

// isNil reports whether a handle is missing, or is a nil pointer to one.
func isNil(handle any) bool {
	v := reflect.ValueOf(handle)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// keeps gives the step a store.
func (o options) keeps(name string, settings layout.Settings) {
	s := o.step
	logged, _ := option[bool](o, changelogOption)
	if topiclog.Validate(name, log.Config{}) != nil {
		s.refuse("%.300q is not a store's name; use 1 to 249 ASCII letters, digits, '.', '_' and '-'", name)
	}
	if t := s.topology; t != nil {
		if other := t.keeperOf(name); other != nil {
			s.refuse("step %s already has a store named %s; give each its own name", other.Name, name)
		}
		if logged {
			s.check(run.ValidChangelog(t.name, name))
		}
	}
	spec := s.store()
	spec.Name = name
	spec.Settings = settings
	spec.Changelog = logged
}

// keeperOf returns the step that has a store of this name, or nil.
func (t *Topology) keeperOf(name string) *run.Node {
	if t == nil {
		return nil
	}
	if i := slices.IndexFunc(t.nodes, func(n *run.Node) bool { return n.Store != nil && n.Store.Name == name }); i >= 0 {
		return t.nodes[i]
	}
	return nil
}

// store returns the step's store, as far as it has been described.
func (s step) store() *run.StoreSpec {
	if s.node.Store == nil {
		s.node.Store = &run.StoreSpec{}
	}
	return s.node.Store
}

// validate returns every mistake.
func (t *Topology) validate() error {
	if t == nil {
		return errs.New(errs.Invalid, "the topology is nil; make one with streams.New")
	}
	mistakes := slices.Clone(t.mistakes)
	refuse := func(format string, args ...any) { mistakes = append(mistakes, errs.New(errs.Invalid, format, args...)) }
	if topiclog.Validate(t.name, log.Config{}) != nil {
		refuse("%.300q is not an application's name; use 1 to 249 ASCII letters, digits, '.', '_' and '-'", t.name)
	}
	if len(t.nodes) == 0 {
		refuse("application %s has no steps; begin with streams.From or streams.Table", t.name)
	}
	for _, n := range t.nodes {
		for _, sink := range n.Sinks {
			if run.IsChangelog(t.name, t.nodes, sink.Name) {
				refuse("application %s: step %s writes to the changelog of one of its stores; write elsewhere", t.name, n.Name)
			}
		}
	}
	for _, topic := range run.Cycles(t.name, t.nodes) {
		refuse("application %s has a cycle: records read from %s can be written back to it; write them elsewhere", t.name, topic)
	}
	return errors.Join(mistakes...)
}
