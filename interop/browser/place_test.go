package browser

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/console"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

var orders = streambed.Topic[string, string]{Name: "orders", Config: streambed.TopicConfig{Partitions: 3}}

// A shop is a program with a running application, and with the console under a prefix of its own server.
type shop struct {
	t       *testing.T
	db      *streambed.DB
	app     *streams.App
	console string // its address
	random  *rand.Rand
	written int
}

func openShop(t *testing.T) *shop {
	s := &shop{t: t, db: streambedtest.Open(t), random: rand.New(rand.NewPCG(1, 0))}
	topology := streams.New("shop")
	streams.From(topology, orders).GroupByKey().Count("counts")
	var err error
	s.app, err = streams.Start(t.Context(), s.db, topology, nil)
	expect.OK(t, err)

	mux := http.NewServeMux()
	mux.Handle("/ops/console/", console.New(s.db, nil))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.console = server.URL + "/ops/console/"
	return s
}

// write commits orders from ten customers in turn. Their values count up, and their times are out of order.
func (s *shop) write(count int) {
	s.t.Helper()
	expect.OK(s.t, s.db.Update(s.t.Context(), func(tx *streambed.Tx) error {
		for n := s.written; n < s.written+count; n++ {
			order := streambed.Message[string, string]{Key: "customer-" + strconv.Itoa(n%10), Value: strconv.Itoa(n)}
			order.Time = time.Unix(1e9+s.random.Int64N(1000), 0)
			if _, err := orders.Write(tx, order); err != nil {
				return err
			}
		}
		return nil
	}))
	s.written += count
}

// awaitOrders waits until the list has exactly the orders from newest down to oldest.
func (b tab) awaitOrders(newest, oldest int) {
	b.t.Helper()
	var values []string
	for n := newest; n >= oldest; n-- {
		values = append(values, strconv.Itoa(n))
	}
	b.awaitText("#records .value", strings.Join(values, ","))
}

// goBack presses Back to a list, and reloads. A browser may keep the page that was left, but need not,
// so the address must be enough.
func (b tab) goBack() {
	b.t.Helper()
	b.run("history.back()")
	b.await("location.pathname", "/ops/console/records")
	b.load(func() { b.run("location.reload()") })
}

const (
	firstRecord = "#records .offset a"
	older       = "a[rel=next]"
	newer       = "a[rel=prev]"
)

func TestBackLeadsToTheListThatWasLeft(t *testing.T) {
	s := openShop(t)
	s.write(60)
	b := openTab(t)

	// A first page.
	b.do(chromedp.Navigate(s.console + "records?topic=orders"))
	b.awaitOrders(59, 10)
	b.follow(firstRecord)
	s.write(5)
	b.goBack()
	b.awaitOrders(59, 10)
	b.awaitText("#tail-status", "5 offsets are newer")

	// A paused tail.
	b.click("#tail")
	b.awaitOrders(64, 15)
	b.click("#tail")
	b.follow(firstRecord)
	b.awaitText("#value pre", "64")
	s.write(7)
	b.goBack()
	b.awaitOrders(64, 15)
	b.awaitText("#tail-status", "Paused: 7 new records wait")

	// A running tail, which opening a record pauses.
	b.click("#tail")
	b.awaitOrders(71, 22)
	b.follow(firstRecord)
	s.write(1)
	b.goBack()
	b.awaitOrders(71, 22)
	b.awaitText("#tail-status", "Paused: 1 new record waits")
}

func TestWhatAPausedTailMissedCanBeReached(t *testing.T) {
	s := openShop(t)
	s.write(10)
	b := openTab(t)
	b.do(chromedp.Navigate(s.console + "records?topic=orders"))
	b.click("#tail")
	b.awaitText("#tail-status", "Waiting for records")
	b.click("#tail")
	s.write(120)
	b.awaitText("#tail-status", "Paused: 120 new records wait")
	b.awaitOrders(9, 0)

	b.click("#tail")
	b.awaitOrders(129, 80)
	b.awaitText("#records .gap", "The tail passed over 70 offsets here to keep up. Show them")
	b.follow("#records .gap a")
	b.awaitOrders(79, 30)
	b.follow(older)
	b.awaitOrders(29, 0)

	// Older leads on from the last row of a list that the tail has moved.
	b.click("#tail")
	b.awaitOrders(129, 80)
	s.write(3)
	b.awaitOrders(132, 83)
	b.follow(older)
	b.awaitOrders(82, 33)
}

func TestNewerUndoesOlder(t *testing.T) {
	s := openShop(t)
	s.write(170)
	b := openTab(t)
	b.do(chromedp.Navigate(s.console + "records?topic=orders"))
	b.follow(older)
	b.awaitOrders(119, 70)
	b.follow(older)
	b.awaitOrders(69, 20)
	b.follow(newer)
	b.awaitOrders(119, 70)
}

func TestTheRefreshKeepsWhatIsTypedAndFocused(t *testing.T) {
	s := openShop(t)
	s.write(1)
	b := openTab(t)
	b.do(chromedp.Navigate(s.console))
	b.do(chromedp.SendKeys(chromedp.CSS("input[name=filter]"), "ord\t"))
	b.await("document.activeElement.textContent", "orders")

	expect.OK(t, s.db.CreateTopic(t.Context(), "a-new-first-row", streambed.TopicConfig{}))
	b.awaitText("td.name", "a-new-first-row,orders")
	b.await(`document.querySelector("input[name=filter]").value`, "ord")
	b.await("document.activeElement.textContent", "orders")
}

func TestARunningApplicationUnderAPrefix(t *testing.T) {
	s := openShop(t)
	s.write(20)
	expect.OK(t, s.app.CatchUp(t.Context()))
	b := openTab(t)
	b.do(chromedp.Navigate(strings.TrimSuffix(s.console, "/")))
	b.follow(`header a[href="apps"]`)
	b.awaitText("td .tag", "running")
	b.follow("td.name a")
	const figures = ".diagram .store text:nth-of-type(3)"
	b.awaitText(figures, "in 20 · out 20")
	s.write(10)
	expect.OK(t, s.app.CatchUp(t.Context()))
	b.awaitText(figures, "in 30 · out 30") // by the refresh

	b.follow(".diagram a.store")
	b.do(chromedp.SendKeys(chromedp.CSS("input[name=key]"), "customer-7"))
	b.follow("form button")
	b.awaitText("td.key, td.value", "customer-7,3")
	b.await(`location.pathname`, "/ops/console/table")
	b.await(`performance.getEntriesByType("resource").filter((r) => r.responseStatus !== 200 && r.responseStatus !== 304).length`, "0")
}
