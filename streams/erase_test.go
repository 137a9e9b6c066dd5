package streams_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func onSimulatedDisk(t *testing.T) (*streambed.DB, *disktest.Disk) {
	disk := disktest.New()
	return testdb.Healthy(t, store.Options{FS: disk}), disk
}

func TestEraseReachesATableItsChangelogAndDeadLetters(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, _ bool, stop func(...*streams.App)) {
		db, disk := onSimulatedDisk(t)
		topology := streams.New("app")
		table := streams.Table(topology, input, streams.Changelog())
		refuse := func(_, value string) error {
			if strings.HasSuffix(value, "!") {
				return errors.New("refused " + value)
			}
			return nil
		}
		streams.From(topology, input).ForEach(refuse)
		streams.From(topology, lookup).ForEach(refuse)
		feed(t, db, input, withSecrets("KEY=VALUE KEY=VALUE! b=1 b=2! 42=customer!"))
		feed(t, db, lookup, "42=product!")
		app := caughtUp(t, db, topology, &streams.Options{OnFailure: streams.DeadLetter, DeadLetterTopic: "failed"})
		stop(app)

		report := eraseKey(t, db, input, secretKey)
		expect.Equal(t, report, streambed.ErasureReport{Records: 2, Erased: report.Erased})
		expect.Equal(t, placeNames(report.Erased), "input app-input-changelog failed")
		expectNoSecrets(t, disk)
		eraseKey(t, db, input, "42")
		expect.Equal(t, rows(t, app, table), "b=1")
		expect.Equal(t, written(t, db, topic[string, string]("app-input-changelog", 1)), "b=1")
		expect.Equal(t, written(t, db, topic[string, string]("failed", 1)), "b=2! 42=product!")
	})
}

func TestEraseAfterATombstone(t *testing.T) {
	for name, declare := range map[string]func(*streams.Topology){
		"table":     func(t *streams.Topology) { streams.Table(t, input) },
		"versioned": func(t *streams.Topology) { streams.VersionedTable(t, input, time.Hour) },
		"reduce": func(t *streams.Topology) {
			streams.From(t, input).GroupByKey().Reduce("all", func(all, next string) string { return all + next })
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, disk := onSimulatedDisk(t)
			topology := streams.New("app")
			declare(topology)
			app := start(t, db, topology, nil)
			for _, records := range []string{"A=1 KEY=VALUE", "KEY=-@1"} {
				feed(t, db, input, withSecrets(records))
				expect.OK(t, errors.Join(app.CatchUp(t.Context()), db.Verify(t.Context()))) // which flushes
			}
			if names := fmt.Sprint(filesWithSecrets(t, disk)); !strings.Contains(names, "MANIFEST") {
				t.Fatalf("the key is only in %s", names)
			}
			eraseKey(t, db, input, secretKey)
			expectNoSecrets(t, disk)
		})
	}
}

func TestEraseRetractsOrNamesWhatIsStale(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, running bool, stop func(...*streams.App)) {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		people := streams.Table(topology, input)
		byCountry := streams.GroupTableBy(people, byValue).Count("by-country")
		byCountry.ToStream().To(totals)
		signUps := streams.GroupBy(streams.From(topology, input), byValue).Count("sign-ups")
		feed(t, db, input, "ada=uk bob=uk cy=fr")
		app := caughtUp(t, db, topology, nil)
		stop(app)

		report := eraseKey(t, db, input, "ada")
		expect.Equal(t, rows(t, app, people), "bob=uk cy=fr")
		expect.Equal(t, rows(t, app, signUps), "fr=1 uk=2")
		expect.Equal(t, placeNames(report.Unreached), "sign-ups totals")
		if running {
			expect.Equal(t, rows(t, app, byCountry), "fr=1 uk=1")
			expect.Equal(t, written(t, db, totals), "uk=1 uk=2 fr=1 uk=1")
			expect.Equal(t, placeNames(report.Stale), "")
		} else {
			expect.Equal(t, rows(t, app, byCountry), "fr=1 uk=2")
			expect.Equal(t, placeNames(report.Stale), "by-country")
		}
		expect.Equal(t, placeNames(eraseKey(t, db, input, "nobody").Stale), "")
	})
}

func TestARetractionTakesARowOutOfRankings(t *testing.T) {
	db, disk := onSimulatedDisk(t)
	topology := streams.New("app")
	all := streams.GroupTableBy(streams.Table(topology, input), func(_, _ string) string { return "all" })
	self := func(value string) string { return value }
	first, last := streams.BottomN(all, "first", 1, self), streams.TopN(all, "last", 1, self)
	distinct := streams.CountDistinct(all, "distinct", self)
	feed(t, db, input, withSecrets("KEY=VALUE a=a b=b"))
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, placeNames(eraseKey(t, db, input, secretKey).Unreached), "")
	expect.Equal(t, []string{rows(t, app, first), rows(t, app, last), rows(t, app, distinct)}, []string{"all=[a]", "all=[b]", "all=2"})
	expectNoSecrets(t, disk)
}

func TestErasingACustomerSparesTheProductOfThatNumber(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, running bool, stop func(...*streams.App)) {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		customers, products := streams.From(topology, input), streams.From(topology, lookup)
		byCustomer, byProduct := streams.Table(topology, input), streams.Table(topology, lookup)
		bought := streams.GroupBy(customers, byValue).Count("bought")
		merged := customers.Merge(products).GroupByKey().Count("merged")
		byOwnKey := streams.JoinTable(products, byCustomer, pair).ToTable("by-own-key")
		byOtherKey := streams.JoinTableOn(products, byCustomer, func(_, _ string) string { return "7" }, pair).ToTable("by-other-key")
		both := streams.LeftJoinTables(byProduct, byCustomer, "both", func(_, l, r string, _ bool) string { return l + r }, streams.Changelog())
		streams.JoinStreams(customers, products, "pairs", streams.Unbounded(), pair).To(output)
		feed(t, db, input, "42=c 7=42")
		feed(t, db, lookup, "42=p")
		app := caughtUp(t, db, topology, nil)
		stop(app)

		report := eraseKey(t, db, input, "42")
		expect.Equal(t, rows(t, app, byProduct), "42=p")
		expect.Equal(t, rows(t, app, bought), "42=1 c=1")
		expect.Equal(t, rows(t, app, byOtherKey), "42=p+42")
		expect.Equal(t, placeNames(report.Unreached), "bought by-other-key merged")
		expect.Equal(t, rows(t, app, merged), "42=2 7=1")
		// A join says that both mean the same by the key.
		expect.Equal(t, rows(t, app, byOwnKey), "")
		changelog := written(t, db, topic[string, string]("app-both-changelog", 1))
		if running {
			expect.Equal(t, []string{rows(t, app, both), changelog, placeNames(report.Stale)}, []string{"42=p", "42=p", ""})
		} else {
			expect.Equal(t, []string{rows(t, app, both), changelog, placeNames(report.Stale)}, []string{"", "", "both"})
		}

		expect.OK(t, app.Close())
		feed(t, db, input, "42=new")
		caughtUp(t, db, topology, nil)
		expect.Equal(t, written(t, db, output), "42=new+p", "the join of streams")
	})
}

func TestEraseFromTheRightOfAJoinByForeignKey(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, running bool, stop func(...*streams.App)) {
		db, disk := onSimulatedDisk(t)
		topology := streams.New("app")
		orders, customers := streams.Table(topology, input), streams.Table(topology, lookup)
		customer := func(_, name string) (string, bool) { return name, true }
		inner := streams.JoinForeignKey(orders, customers, "inner", customer, pair, streams.Changelog())
		left := streams.LeftJoinForeignKey(orders, customers, "left", customer,
			func(_, l, r string, _ bool) string { return l + "+" + r }, streams.Changelog())
		feed(t, db, lookup, withSecrets("ada=VALUE bob=b"))
		feed(t, db, input, "1=ada ada=bob 3=ada")
		app := caughtUp(t, db, topology, nil)
		stop(app)

		report := eraseKey(t, db, lookup, "ada")
		expectNoSecrets(t, disk)
		expect.Equal(t, rows(t, app, orders), "1=ada 3=ada ada=bob")
		expect.Equal(t, rows(t, app, inner), "ada=bob+b")
		if running {
			expect.Equal(t, rows(t, app, left), "1=ada+ 3=ada+ ada=bob+b")
			expect.Equal(t, placeNames(report.Stale), "")
		} else {
			expect.Equal(t, rows(t, app, left), "ada=bob+b")
			expect.Equal(t, placeNames(report.Stale), "left")
		}
		expect.Equal(t, placeNames(report.Unreached), "inner left app-inner-changelog app-left-changelog")

		expect.OK(t, app.Close())
		feed(t, db, lookup, "ada=new")
		expect.Equal(t, rows(t, caughtUp(t, db, topology, nil), inner), "1=ada+new 3=ada+new ada=bob+b")
	})
}

func TestEraseGoesByTheKeysThatAProcessorUses(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	byCustomer := streams.NewKeyValueStore[string, string](topology, "by-customer")
	byProduct := streams.NewKeyValueStore[string, string](topology, "by-product")
	streams.Process(streams.From(topology, input), "p", func(c *streams.Context[string, string], r streambed.Record[string, string]) error {
		return errors.Join(byCustomer.Put(c, r.Key, r.Value), byProduct.Put(c, r.Value, r.Key))
	}, streams.Uses(byCustomer, byProduct))
	feed(t, db, input, "42=1 7=42")
	expect.OK(t, caughtUp(t, db, topology, nil).Close())
	app := caughtUp(t, db, topology, nil)

	report := eraseKey(t, db, input, "42")
	expect.Equal(t, []string{placeNames(report.Erased), placeNames(report.Unreached)}, []string{"by-customer", "by-product"})
	buyer, _, err := byProduct.Get(app, "42")
	expect.OK(t, err)
	expect.Equal(t, buyer, "7")
}

func TestEraseFollowsAKeyThroughTopicsAndApplications(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, running bool, stop func(...*streams.App)) {
		db, disk := onSimulatedDisk(t)
		inJSON := streambed.Topic[string, string]{Name: "json", Key: codec.JSON[string]()}
		finals := topic[streams.Windowed[string], string]("finals", 1)
		first, second := streams.New("first"), streams.New("second")
		in := streams.From(first, input)
		in.To(inJSON)
		in.ToChosen(func(message) streambed.Topic[string, string] { return output })
		streams.Window(in.GroupByKey(), streams.Tumbling(time.Millisecond, 0)).Reduce("last", func(_, next string) string { return next }).Final().To(finals)
		streams.Table(first, inJSON, streams.Changelog())
		streams.Table(second, finals)
		streams.Table(second, output)
		logged := streams.Table(second, streambed.Topic[string, string]{Name: "first-json-changelog", Key: inJSON.Key})
		counts := streams.GroupTableBy(logged, func(_, _ string) string { return "all" }).Count("counts")
		feed(t, db, input, withSecrets("KEY=VALUE@1 b=1@2 b=2@9"))
		apps := []*streams.App{caughtUp(t, db, first, nil), caughtUp(t, db, second, nil)}
		stop(apps...)

		report := eraseKey(t, db, input, secretKey)
		expectNoSecrets(t, disk)
		topics := slices.DeleteFunc(report.Erased, func(p streambed.Place) bool { return p.Topic == "" })
		expect.Equal(t, placeNames(topics), "finals first-json-changelog json output")
		expect.Equal(t, written(t, db, output), "b=1@2 b=2@9")
		expect.Equal(t, len(scan(t, db, finals)), 1)
		if running {
			expect.Equal(t, rows(t, apps[1], counts), "all=1")
		} else {
			expect.Equal(t, placeNames(report.Stale), "counts")
		}
	})
}

type privateKeys struct{ codec.Codec[string] }

func (privateKeys) Name() string { return "private" }

func TestEraseKnowsAKeyOfAnyTypeInAnotherCodec(t *testing.T) {
	type seat struct {
		Row    string
		Number int64
	}
	checkOtherCodecs(t, seat{"a", 1}, seat{"a", 11})
	checkOtherCodecs(t, int64(1<<53), int64(1<<53+1))
}

func checkOtherCodecs[K any](t *testing.T, erased, kept K) {
	db := streambedtest.Open(t)
	from := topic[K, string]("from", 1)
	topology := streams.New("app")
	in := streams.From(topology, from)
	in.ToTable("json", streams.KeyCodec(codec.JSON[K]()))
	in.To(streambed.Topic[K, string]{Name: "msgpack", Key: codec.Msgpack[K]()})
	send(t, db, from, streambed.Message[K, string]{Key: erased}, streambed.Message[K, string]{Key: kept})
	expect.OK(t, caughtUp(t, db, topology, nil).Close())
	want := []streambed.Place{{Application: "app", Store: "json", Removed: 1}, {Topic: "msgpack", Removed: 1}}
	expect.Equal(t, eraseKey(t, db, from, erased).Erased, want)
	expect.Equal(t, eraseKey(t, db, from, kept).Erased, want)
}

func TestEraseNamesAStoreWhoseKeysItCannotRead(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	streams.Table(topology, input, streams.KeyCodec[string](privateKeys{codec.JSON[string]()}))
	feed(t, db, input, "a=1")
	caughtUp(t, db, topology, nil)
	unreached := eraseKey(t, db, input, "a").Unreached
	expect.Equal(t, unreached, []streambed.Place{{Application: "app", Store: "input", Reason: "its keys are in a codec that only the program can read"}})
}

func TestEraseReachesWhatATopologyNoLongerHas(t *testing.T) {
	db, disk := onSimulatedDisk(t)
	old, gone, now := streams.New("app"), streams.New("gone"), streams.New("app")
	in := streams.From(old, input)
	in.ToTable("left-out", streams.Changelog())
	in.ToTable("emptied", streams.Changelog())
	in.To(output)
	streams.Table(gone, input, streams.Changelog())
	products := streams.From(now, lookup).GroupByKey().Count("emptied")
	feed(t, db, input, withSecrets("KEY=VALUE 42=c"))
	for _, topology := range []*streams.Topology{old, gone} {
		expect.OK(t, caughtUp(t, db, topology, nil).Close())
	}
	expect.OK(t, errors.Join(db.Verify(t.Context()), streams.Reset(t.Context(), db, "gone")))
	feed(t, db, lookup, "42=p")
	app := caughtUp(t, db, now, &streams.Options{OnChange: streams.StartEmpty})

	expect.Equal(t, placeNames(eraseKey(t, db, input, secretKey).Erased), "left-out app-left-out-changelog output")
	expectNoSecrets(t, disk)
	eraseKey(t, db, input, "42")
	expect.Equal(t, rows(t, app, products), "42=1")
}

func TestEraseCoversTheRoundInFlightAndUnreadRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, disk := onSimulatedDisk(t)
		topology := streams.New("app")
		in := streams.From(topology, input)
		counts := in.GroupByKey().Count("counts", streams.Changelog())
		in.To(output)
		proceed := make(chan struct{})
		in.ForEach(func(_, value string) error {
			if value == "wait" {
				<-proceed
			}
			return nil
		})
		feed(t, db, input, withSecrets("KEY=VALUE a=wait KEY=VALUE"))
		feed(t, db, input, withSecrets("KEY=VALUE a=2"))
		app := start(t, db, topology, nil)
		synctest.Wait()
		time.AfterFunc(time.Second, func() { close(proceed) })
		eraseKey(t, db, input, secretKey)
		expectNoSecrets(t, disk)
		expect.OK(t, app.CatchUp(t.Context()))
		expect.Equal(t, rows(t, app, counts), "a=2")
		expect.Equal(t, written(t, db, output), "a=wait a=2")
		expectNoSecrets(t, disk)
	})
}

func TestEraseFromAFunctionOfTheApplication(t *testing.T) {
	for name, declare := range map[string]func(streams.KStream[string, string], func(key string) error){
		"for each": func(s streams.KStream[string, string], erase func(string) error) {
			s.ForEach(func(_, key string) error { return erase(key) })
		},
		"at most once": func(s streams.KStream[string, string], erase func(string) error) {
			s.ForEach(func(_, key string) error { return erase(key) }, streams.AtMostOnce())
		},
		"processor": func(s streams.KStream[string, string], erase func(string) error) {
			streams.Process(s, "p", func(_ *streams.Context[string, string], r streambed.Record[string, string]) error {
				return erase(r.Value)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, disk := onSimulatedDisk(t)
			topology := streams.New("app")
			all := streams.GroupTableBy(streams.Table(topology, input), func(_, _ string) string { return "all" }).Count("all")
			var report streambed.ErasureReport
			declare(streams.From(topology, lookup), func(string) error { return input.Erase(t.Context(), db, secretKey, streambed.ReportTo(&report)) })
			feed(t, db, input, withSecrets("KEY=VALUE b=1"))
			feed(t, db, lookup, "request=1")
			app := caughtUp(t, db, topology, nil)
			expect.Equal(t, report, streambed.ErasureReport{Records: 1, Pending: true})
			expect.Equal(t, rows(t, app, all), "all=1")
			expectNoSecrets(t, disk)
		})
	}
}

func TestEraseThatAFunctionWaitsForDoesNotHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		table := streams.Table(topology, input)
		var erasing error
		streams.From(topology, lookup).ForEach(func(_, key string) error {
			var other sync.WaitGroup
			other.Go(func() { erasing = input.Erase(context.Background(), db, key) })
			other.Wait()
			return nil
		})
		feed(t, db, input, "a=1 b=1")
		feed(t, db, lookup, "request=a")
		app := caughtUp(t, db, topology, nil)
		expect.Error(t, erasing, streambed.ErrConflict, "application app", "goes on in the background")
		expect.Equal(t, rows(t, app, table), "b=1")
	})
}

func TestAStepThatFailsDoesNotKeepAKeyFromBeingErased(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	table := streams.Table(topology, input)
	streams.AggregateTable(streams.GroupTableBy(table, byValue), "names",
		func(_, _, all string) string { return all + "x" }, func(_, _, _ string) string { panic("cannot subtract") })
	feed(t, db, input, "a=1 b=1")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, placeNames(eraseKey(t, db, input, "a").Stale), "names")
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, rows(t, app, table), "b=1")
}

// The table must equal its topic, and the count its table, whichever way the calls fall among each other.
func TestEraseBesideWritersAndRestarts(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	counts := streams.From(topology, input).GroupByKey().Count("counts")
	streams.From(topology, input).To(output)
	feed(t, db, input, "0=x")
	var others sync.WaitGroup
	ctx, finish := context.WithCancel(t.Context())
	others.Go(func() {
		for i := 0; ctx.Err() == nil && i < 2000; i++ {
			feed(t, db, input, strconv.Itoa(i%3)+"=x")
		}
	})
	others.Go(func() {
		for ctx.Err() == nil {
			expect.OK(t, caughtUp(t, db, topology, nil).Close())
		}
	})
	var erasers sync.WaitGroup
	for key := range 2 {
		erasers.Go(func() {
			for range 5 {
				eraseKey(t, db, input, strconv.Itoa(key))
			}
		})
	}
	erasers.Wait()
	finish()
	others.Wait()

	app := caughtUp(t, db, topology, nil)
	want := map[string]int64{}
	for _, r := range scan(t, db, input) {
		want[r.Key]++
	}
	got := map[string]int64{}
	for row, err := range counts.All(app) {
		expect.OK(t, err)
		got[row.Key] = row.Value
	}
	expect.Equal(t, got, want)
	expect.Equal(t, written(t, db, output), written(t, db, input))
}
