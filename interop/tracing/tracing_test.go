package tracing

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

var (
	orders = streambed.Topic[string, string]{Name: "orders"}
	mails  = streambed.Topic[string, string]{Name: "mails"}

	propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
)

// send writes an order under a span of its own, and with the customer as baggage.
func send(t *testing.T, db *streambed.DB, tracer trace.Tracer, customer string) {
	items, err := baggage.Parse("customer=" + customer)
	expect.OK(t, err)
	ctx, span := tracer.Start(baggage.ContextWithBaggage(t.Context(), items), "send "+customer)
	defer span.End()
	p, err := producer.New(db, orders, nil)
	expect.OK(t, err)
	defer p.Close()
	m := streambed.Message[string, string]{Key: customer, Value: "tea"}
	propagator.Inject(ctx, streambed.Carrier(&m.Headers))
	_, err = p.SendBatch(ctx, m)
	expect.OK(t, err)
}

// newTopology gives two mails for each order. One passes a step that has a span.
func newTopology(tracer trace.Tracer) *streams.Topology {
	topology := streams.New("shop")
	placed := streams.From(topology, orders)
	streams.Process(placed, "invoice", func(c *streams.Context[string, string], r streambed.Record[string, string]) error {
		ctx := propagator.Extract(context.Background(), streambed.Carrier(&r.Headers))
		ctx, span := tracer.Start(ctx, "invoice "+r.Key)
		defer span.End()
		r.Value = "invoice"
		propagator.Inject(ctx, streambed.Carrier(&r.Headers))
		return c.ForwardMessage(r.Message)
	}).To(mails)
	streams.MapValues(placed, func(_, _ string) string { return "thanks" }).To(mails)
	return topology
}

func TestATraceGoesFromAProducerThroughATopologyToAWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithSpanProcessor(recorder))
		tracer := provider.Tracer("shop")
		db := streambedtest.Open(t)
		app, err := streams.Start(t.Context(), db, newTopology(tracer), nil)
		expect.OK(t, err)
		send(t, db, tracer, "ada")
		send(t, db, tracer, "bob")
		expect.OK(t, app.CatchUp(t.Context()))

		hasFailed := false // only bob's records, which run one at a time, touch it
		mail := func(ctx context.Context, _ *streambed.Tx, r streambed.Record[string, string]) error {
			ctx = propagator.Extract(ctx, streambed.Carrier(&r.Headers))
			_, span := tracer.Start(ctx, "mail "+r.Value+" to "+baggage.FromContext(ctx).Member("customer").Value())
			defer span.End()
			if r.Key == "bob" && r.Value == "thanks" && !hasFailed {
				hasFailed = true
				return errors.New("no answer")
			}
			return nil
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		expect.Error(t, consumer.Work(ctx, db, mails, "mailer", mail, nil), context.DeadlineExceeded)

		expect.Equal(t, lineages(t, recorder.Ended()), map[string]int{
			"send ada":               1,
			"send ada > invoice ada": 1,
			"send ada > invoice ada > mail invoice to ada": 1,
			"send ada > mail thanks to ada":                1,
			"send bob":                                     1,
			"send bob > invoice bob":                       1,
			"send bob > invoice bob > mail invoice to bob": 1,
			"send bob > mail thanks to bob":                2,
		})
	})
}

// lineages counts the spans by their names, each after those of its ancestors.
func lineages(t *testing.T, spans []sdktrace.ReadOnlySpan) map[string]int {
	byID := map[trace.SpanID]sdktrace.ReadOnlySpan{}
	for _, span := range spans {
		byID[span.SpanContext().SpanID()] = span
	}
	counts := map[string]int{}
	for _, span := range spans {
		var names []string
		for at := span; at != nil; at = byID[at.Parent().SpanID()] {
			expect.Equal(t, at.SpanContext().TraceID(), span.SpanContext().TraceID(), "the trace of "+at.Name())
			names = append([]string{at.Name()}, names...)
		}
		counts[strings.Join(names, " > ")]++
	}
	return counts
}

func TestATraceGoesThroughAScheduleAndADeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := tracetest.NewSpanRecorder()
		tracer := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithSpanProcessor(recorder)).Tracer("shop")
		db := streambedtest.Open(t)
		work := func(topic streambed.Topic[string, string], group string, act func(context.Context, *streambed.Tx) error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			err := consumer.Work(ctx, db, topic, group, func(ctx context.Context, tx *streambed.Tx, r streambed.Record[string, string]) error {
				ctx, span := tracer.Start(propagator.Extract(ctx, streambed.Carrier(&r.Headers)), group)
				defer span.End()
				return act(ctx, tx)
			}, nil)
			expect.Error(t, err, context.DeadlineExceeded)
		}
		succeed := func(context.Context, *streambed.Tx) error { return nil }

		send(t, db, tracer, "ada")
		work(orders, "remind", func(ctx context.Context, tx *streambed.Tx) error {
			m := streambed.Message[string, string]{Key: "ada", Value: "please pay"}
			propagator.Inject(ctx, streambed.Carrier(&m.Headers))
			return mails.Schedule(tx, "reminder", time.Now().Add(90*time.Minute), m)
		})
		work(mails, "mail", func(context.Context, *streambed.Tx) error { return consumer.Permanent(errors.New("no such address")) })
		work(streambed.Topic[string, string]{Name: "mail-dead-letters"}, "alert", succeed)
		_, err := db.Redrive(t.Context(), "mail")
		expect.OK(t, err)
		work(mails, "mail", succeed)

		expect.Equal(t, lineages(t, recorder.Ended()), map[string]int{
			"send ada":                  1,
			"send ada > remind":         1,
			"send ada > remind > mail":  2,
			"send ada > remind > alert": 1,
		})
	})
}
