package streams_test

import (
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

type (
	inCents  struct{ Cents, Count int }
	inAmount struct{ Amount, Count int }
	wasCents struct {
		Amount int `msgpack:"Amount,alias:Cents"`
		Count  int
	}
	onlyCents struct{ Cents int }
)

// summing adds up the lengths of a key's values, in rows of type T.
func summing[T any](add func(T, int) T, opts ...streams.Option) (*streams.Topology, streams.KTable[string, T]) {
	topology := streams.New("app")
	return topology, streams.Aggregate(streams.From(topology, input).GroupByKey(), "sums",
		func(_, value string, sum T) T { return add(sum, len(value)) }, opts...)
}

func addCents(sum inCents, n int) inCents { return inCents{sum.Cents + n, sum.Count + 1} }

// forgetShapes leaves the application's catalog as format 1 has it.
func forgetShapes(t *testing.T, db *streambed.DB) {
	s := access.Engine(db).Store()
	catalog, err := layout.LoadCatalog(s, "app")
	expect.OK(t, err)
	for name, store := range catalog.Stores {
		store.Shapes = nil
		store.Inputs = nil
		catalog.Stores[name] = store
	}
	expect.OK(t, s.Commit(t.Context(), catalog.Save("app")))
}

func TestAStoreRefusesARenamedOrDroppedField(t *testing.T) {
	for _, ofFormat1 := range []bool{false, true} {
		db := streambedtest.Open(t)
		before, _ := summing(addCents)
		feed(t, db, input, "a="+strings.Repeat("x", 100))
		expect.OK(t, caughtUp(t, db, before, nil).Close())
		if ofFormat1 {
			forgetShapes(t, db)
		}

		renamed, _ := summing(func(sum inAmount, _ int) inAmount { return sum })
		_, err := streams.Start(t.Context(), db, renamed, nil)
		expect.Error(t, err, streams.ErrChanged, "store sums", "Cents", "Amount", "alias:")
		fewer, _ := summing(func(sum onlyCents, _ int) onlyCents { return sum })
		_, err = streams.Start(t.Context(), db, fewer, &streams.Options{OnChange: streams.KeepRows})
		expect.Error(t, err, streams.ErrChanged, "store sums", "Count")

		tagged, sums := summing(func(sum wasCents, n int) wasCents { return wasCents{sum.Amount + n, sum.Count + 1} })
		expect.OK(t, caughtUp(t, db, tagged, nil).Close())
		expect.OK(t, caughtUp(t, db, before, nil).Close()) // the other has written nothing

		feed(t, db, input, "a=xxxxx")
		app := caughtUp(t, db, tagged, nil)
		expect.Equal(t, rows(t, app, sums), "a={105 2}", "sums")
		expect.OK(t, app.Close())
		_, err = streams.Start(t.Context(), db, before, nil)
		expect.Error(t, err, streams.ErrChanged, "Cents", "Amount")
	}
}

func TestAStoresMapCannotBecomeAStruct(t *testing.T) {
	db := streambedtest.Open(t)
	before, _ := summing(func(_ map[string]int, n int) map[string]int { return map[string]int{"Cents": n, "Pence": n} })
	feed(t, db, input, "a=x")
	expect.OK(t, caughtUp(t, db, before, nil).Close())
	after, _ := summing(func(sum onlyCents, _ int) onlyCents { return sum })
	_, err := streams.Start(t.Context(), db, after, nil)
	expect.Error(t, err, streams.ErrChanged, "stored as map", "codec.Upgrade")
}

func TestAStoreOfFormat1IsJudgedByTheAgeOfItsRows(t *testing.T) {
	type (
		noted struct {
			Cents int
			Note  string `json:",omitempty"`
		}
		renamed struct {
			Cents int
			Memo  string `json:",omitempty"`
		}
		counted struct {
			Cents int
			Count int `json:",omitempty"`
		}
	)
	// In the rows that these write, only a value of two letters fills the optional field.
	noting, _ := summing(func(_ noted, n int) noted { return noted{n, strings.Repeat("vip", n-1)} })
	counting, _ := summing(func(_ counted, n int) counted { return counted{n, n - 1} })
	renaming, _ := summing(func(sum renamed, _ int) renamed { return sum })
	dropping, _ := summing(func(sum onlyCents, _ int) onlyCents { return sum })
	for _, c := range []struct {
		before, after *streams.Topology
		records, lost string
	}{
		{noting, renaming, "a=xx@1 m=x@2 z=x@3", "Note"},
		{noting, renaming, "a=x@1 m=x@2 z=xx@3", "Note"},
		{noting, dropping, "a=x@1 m=xx@2 z=x@3", "Note"},
		{noting, dropping, "a=x@1 z=xx@2", "Note"},
		{counting, noting, "a=xx@1 z=xx@2 m=x@3", ""},
	} {
		db := streambedtest.Open(t)
		feed(t, db, input, c.records)
		expect.OK(t, caughtUp(t, db, c.before, nil).Close())
		forgetShapes(t, db)
		if c.lost == "" {
			expect.OK(t, caughtUp(t, db, c.after, nil).Close())
			continue
		}
		_, err := streams.Start(t.Context(), db, c.after, nil)
		expect.Error(t, err, streams.ErrChanged, "drop:"+c.lost)
	}
}

// buffering returns a topology that keeps records of type T in a store that is no table of them.
func buffering[T any](kind string, value T) *streams.Topology {
	topology := streams.New("app")
	in := streams.From(topology, input)
	typed := streams.MapValues(in, func(_, _ string) T { return value })
	if kind == "sliding" {
		streams.Window(typed.GroupByKey(), streams.Sliding(time.Hour, 0)).Count("waiting")
	} else {
		streams.JoinStreams(in, typed, "waiting", streams.Within(time.Hour, time.Hour, 0), func(_, left string, _ T) string { return left })
	}
	return topology
}

func TestRecordsThatWaitInAStoreKeepTheirType(t *testing.T) {
	for _, kind := range []string{"sliding", "join"} {
		for _, ofFormat1 := range []bool{false, true} {
			db := streambedtest.Open(t)
			feed(t, db, input, "a=x")
			expect.OK(t, caughtUp(t, db, buffering(kind, inCents{1, 1}), nil).Close())
			if ofFormat1 {
				forgetShapes(t, db)
			}
			_, err := streams.Start(t.Context(), db, buffering(kind, inAmount{}), nil)
			expect.Error(t, err, streams.ErrChanged, "store waiting", "Cents", "Amount")
			expect.OK(t, caughtUp(t, db, buffering(kind, inCents{}), nil).Close())
		}
	}
}

func TestAStoreOfFormat1KnowsThatItsTopicWasReplaced(t *testing.T) {
	db := streambedtest.Open(t)
	topology, _ := counting()
	feed(t, db, input, "a=x")
	expect.OK(t, caughtUp(t, db, topology, nil).Close())
	forgetShapes(t, db)
	expect.OK(t, db.DeleteTopic(t.Context(), input.Name))
	feed(t, db, input, "a=x")
	_, err := streams.Start(t.Context(), db, topology, nil)
	expect.Error(t, err, streams.ErrChanged, "input that has since been deleted")
}

func TestSourcesAndSinksAreCheckedAgainstTheirTopics(t *testing.T) {
	db := streambedtest.Open(t)
	cents := topic[string, inCents]("paid", 1)
	amounts := topic[string, inAmount]("paid", 1)
	reader := streams.New("reader")
	streams.From(reader, amounts)
	early := caughtUp(t, db, reader, nil)

	writer, sums := summing(addCents)
	sums.ToStream().To(cents)
	feed(t, db, input, "a=x")
	caughtUp(t, db, writer, nil)
	expect.Error(t, early.CatchUp(t.Context()), streambed.ErrInvalid, "Cents", "Amount")
	expect.Error(t, early.Close(), streambed.ErrInvalid)

	other := streams.New("other")
	streams.MapValues(streams.From(other, input), func(_, _ string) inAmount { return inAmount{} }).To(amounts)
	for _, topology := range []*streams.Topology{reader, other} {
		_, err := streams.Start(t.Context(), db, topology, nil)
		expect.Error(t, err, streambed.ErrInvalid, "topic paid", "Cents", "Amount")
	}
}

// impostor has the name of a codec that loses nothing, and keeps one byte.
type impostor struct{ codec.Codec[string] }

func (impostor) Append(dst []byte, v string) ([]byte, error) {
	return append(dst, v[:min(len(v), 1)]...), nil
}

func TestACodecsNameIsNotTrusted(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	concat := func(all, next string) string { return all + next }
	streams.From(topology, input).GroupByKey().Reduce("joined", concat, streams.ValueCodec[string](impostor{codec.String()})).ToStream().To(output)
	feed(t, db, input, "a=1 a=2 a=3")
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "a=1 a=12 a=13", "output")
}
