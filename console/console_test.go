package console

import (
	"html"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streams"
)

const markup = `<blink a="b">'&\`

// furnish adds a topic, groups with odd names, and an application that has caught up.
func (r *rig) furnish() *streams.App {
	r.write("t", note{Key: markup, Value: markup + "\u202e", Headers: []streambed.Header{{Key: markup, Value: []byte(markup)}}},
		note{Key: "b", Value: "2"}, note{Key: "b", Value: "3"})
	for _, name := range []string{markup, "a/b?", "..", "two\nlines"} {
		expect.OK(r.t, r.db.ResetGroup(r.t.Context(), name, "t", streambed.AtOffset(1)))
	}
	topology := streams.New("counter")
	streams.From(topology, streambed.Topic[string, string]{Name: "t"}).GroupByKey().Count("counts")
	app, err := streams.Start(r.t.Context(), r.db, topology, nil)
	expect.OK(r.t, err)
	expect.OK(r.t, app.CatchUp(r.t.Context()))
	return app
}

func TestEveryLinkWorksUnderAnyPrefixAndShowsMarkupAsText(t *testing.T) {
	r := newRig(t)
	r.furnish()
	handler := New(r.db, &Options{Title: markup})
	mux := http.NewServeMux()
	mux.Handle("/plain/topics/", handler)
	mux.Handle("/stripped/", http.StripPrefix("/stripped/", handler))
	links := regexp.MustCompile(`(?:href|src|action)="([^"]*)"`)
	for prefix, h := range map[string]http.Handler{
		"/": handler, "/plain/topics": mux, "/stripped": mux, "/a:b": http.StripPrefix("/a:b", handler),
	} {
		server := httptest.NewServer(h)
		defer server.Close()
		queue := []string{server.URL + prefix}
		seen := map[string]bool{}
		reached := map[string]bool{}
		for ; len(queue) > 0; queue = queue[1:] {
			response, err := server.Client().Get(queue[0])
			expect.OK(t, err)
			body, err := io.ReadAll(response.Body)
			expect.OK(t, err)
			expect.OK(t, response.Body.Close())
			h := response.Header
			if response.StatusCode != http.StatusOK || h.Get("Content-Security-Policy") == "" || h.Get("X-Content-Type-Options") != "nosniff" {
				t.Fatalf("%s: %s, %v: %s", queue[0], response.Status, h, body)
			}
			reached[lastSegment(response.Request.URL.Path)] = true
			if !strings.HasPrefix(h.Get("Content-Type"), "text/html") {
				continue
			}
			if strings.Contains(string(body), "<blink") || strings.Contains(string(body), "\u202e") {
				t.Errorf("%s has stored text as it is", queue[0])
			}
			for _, match := range links.FindAllStringSubmatch(string(body), -1) {
				to, err := response.Request.URL.Parse(html.UnescapeString(match[1]))
				expect.OK(t, err)
				if !strings.HasPrefix(to.String(), server.URL+prefix) {
					t.Fatalf("%s leads out, to %s", queue[0], to)
				}
				if !seen[to.String()] && !strings.HasPrefix(match[0], "action") {
					seen[to.String()] = true
					queue = append(queue, to.String())
				}
			}
		}
		for name := range routes {
			if name != "tail" && name != "topics" && !reached[name] {
				t.Errorf("under %s, no link leads to %s", prefix, name)
			}
		}
	}
}

func TestAnEmptyDatabase(t *testing.T) {
	r := newRig(t)
	for name, words := range map[string]string{"topics": "No topics yet", "groups": "No groups yet", "apps": "No applications yet"} {
		r.get(name, words)
		r.get(name+".json", `"`+name+`":[]`, `"total":0`)
	}
}

func TestErrorsHaveTheirStatus(t *testing.T) {
	r := newRig(t)
	r.furnish()
	expect.OK(t, r.db.Trim(t.Context(), "t", streambed.Position{Offset: 1}))
	check := func(method, address string, status int, words string) {
		t.Helper()
		name, query, _ := strings.Cut(address, "?")
		for suffix, contentType := range map[string]string{"": "text/html; charset=utf-8", ".json": "application/json"} {
			w := r.do(method, name+suffix+"?"+query)
			if w.Code != status || w.Header().Get("Content-Type") != contentType || !strings.Contains(w.Body.String(), words) {
				t.Errorf("%s %s%s?%s: got %d, want %d and %q: %s", method, name, suffix, query, w.Code, status, words, w.Body)
			}
		}
	}
	for _, c := range []struct {
		address string
		status  int
		words   string
	}{
		{"nothing", 404, "no such page"},
		{"topic", 400, "name is missing"},
		{"topic?name=u", 404, "no topic u"},
		{"topics?skip=-1", 400, "from 0 up"},
		{"topics?%zz", 400, "query cannot be read"},
		{"records?topic=t&limit=501", 400, "from 1 to 500"},
		{"records?topic=t&partition=1", 400, "from 0 to 0"},
		{"records?topic=t&partition=-1", 400, "from 0 to 0"},
		{"records?topic=t&before=1.2", 400, "not a Seq"},
		{"records?topic=t&after=1-0-5", 410, "not in this database"},
		{"records?topic=t&time=soon", 400, "write it as 20"},
		{"records?topic=t&time=2026-01-01&offset=1", 400, "only one"},
		{"records?topic=t&order=best", 400, "newest or oldest"},
		{"record?topic=t&offset=0", 410, "the oldest is 1"},
		{"record?topic=t&offset=9223372036854775807", 404, "next record gets 3"},
		{"record?topic=t&partition=1&offset=0", 400, "use 0 to 0"},
		{"tail?topic=t&after=1-0-5", 410, "not in this database"},
		{"tail?topic=u", 404, "no topic u"},
		{"group?name=g", 404, "no group g"},
		{"app?name=a", 404, "no application"},
		{"table?app=counter&name=u", 404, "no table"},
		{"table?app=counter&name=counts&after=!", 400, "not a page token"},
	} {
		check(http.MethodGet, c.address, c.status, c.words)
	}
	check(http.MethodPost, "topics", 405, "only reads")
	for _, address := range []string{"", "metrics", "console.css", "tail?topic=t"} {
		if w := r.do(http.MethodHead, address); w.Code != http.StatusOK || w.Body.Len() > 0 {
			t.Errorf("HEAD %s: status %d with %d bytes", address, w.Code, w.Body.Len())
		}
	}
	expect.OK(t, r.db.Close())
	check(http.MethodGet, "topics", 503, "closed")
	r.handler = New(nil, nil)
	check(http.MethodGet, "topics", 400, "nil")
}

func TestMissingEmptyAndBinaryDiffer(t *testing.T) {
	r := newRig(t)
	r.write("t", note{NoKey: true, Value: ""}, note{Key: "", Tombstone: true}, note{Key: "k", Value: "\xff\x00"})
	const null, empty = `{"kind":"null","text":"","bytes":0}`, `{"kind":"text","text":"","bytes":0,"base64":""}`
	r.get("records.json?topic=t", `"key":`+null+`,"value":`+empty, `"key":`+empty+`,"value":`+null,
		`"value":{"kind":"binary","text":"/wA=","bytes":2,"base64":"/wA="}`)
	r.get("records?topic=t", ">no key<", ">empty<", ">tombstone<", ">binary<", "ff 00")
	if found := decode[recordsView](r, "records.json?topic=t&key=base64:").Records; len(found) != 1 || found[0].Offset != 1 {
		t.Errorf("the empty key finds %v", found)
	}
}

func TestApplicationsAndTables(t *testing.T) {
	r := newRig(t)
	app := r.furnish()
	r.get("app?name=counter", ">from t<", "in 3 · out 3", `class="arrow"`)
	r.get("table.json?app=counter&name=counts&key=b", `"keyText":"b","value":{"kind":"json","text":"2","bytes":8}`)
	r.get("table?app=counter&name=counts&key=c", "no row with this key")
	first := decode[tableView](r, "table.json?app=counter&name=counts&limit=1")
	second := decode[tableView](r, first.Next)
	if first.Rows[0].Key.Text != markup || second.Rows[0].Key.Text != "b" || second.Next != "" {
		t.Errorf("got %+v and %+v", first, second)
	}
	expect.OK(t, app.Close())
	r.get("app?name=counter", ">stopped<", ">from t<")
}

// mirror makes a mirror with a record at each time, which need not be one that a producer takes.
func (r *rig) mirror(name string, times ...int64) *topiclog.Topic {
	e := access.Engine(r.db)
	topic, err := e.Log().Mirror(r.t.Context(), topiclog.Declaration{Name: name}, "elsewhere")
	expect.OK(r.t, err)
	for offset, millis := range times {
		c, err := topic.NewCopy(0, int64(offset))
		expect.OK(r.t, err)
		expect.OK(r.t, c.Add(log.Entry{Offset: int64(offset), Time: millis, Value: []byte("v")}))
		c.Seal()
		expect.OK(r.t, e.Store().Commit(r.t.Context(), c))
	}
	return topic
}

func TestAMirrorIsMarkedUntilItIsPromoted(t *testing.T) {
	r := newRig(t)
	topic := r.mirror("m")
	pages := map[string]string{
		"topics": ">mirror<", "topic?name=m": ">mirror<", "records?topic=m": ">mirror<",
		"topics.json": `"mirror":true`, "topic.json?name=m": `"mirror":true`, "metrics": `streambed_topic_mirror{topic="m"} 1`,
	}
	for address, mark := range pages {
		r.get(address, mark)
	}
	expect.OK(t, topic.Promote(t.Context()))
	for address, mark := range pages {
		if strings.Contains(r.get(address), mark) {
			t.Errorf("%s still has %s", address, mark)
		}
	}
}

func TestTimesBeyondFourDigitYears(t *testing.T) {
	r := newRig(t)
	times := []int64{253402300800000, math.MaxInt64, -62135596800001, math.MinInt64 + 1}
	r.mirror("m", times...)
	r.get("records?topic=m", "10000-01-01 00:00:00.000")
	listed := decode[recordsView](r, "records.json?topic=m&order=oldest").Records
	for offset, millis := range times {
		r.get(recordLink("record", listed[offset]))
		if alone := decode[recordView](r, recordLink("record.json", listed[offset])); alone.TimeMillis != millis || listed[offset].TimeMillis != millis {
			t.Errorf("%d is listed as %d, and shown as %d", millis, listed[offset].TimeMillis, alone.TimeMillis)
		}
	}
}

func TestTimesAreSpeltAsForTheLoader(t *testing.T) {
	r := newRig(t)
	day := time.Date(2001, 2, 14, 0, 0, 0, 0, time.UTC)
	r.write("t", note{Time: day.Add(-time.Millisecond)}, note{Time: day}, note{Time: day.Add(time.Millisecond)})
	for _, text := range []string{
		"2001/02/14", "20010214", "14 Feb 2001", "982108800", "982108800000", " 2001-02-14 ",
		"2001-02-14 00:00", "2001-02-14T00:00Z", "2001-02-14T02:00+02:00", "2001-02-14T00:00:00Z", "2001-02-14 00:00:00.000",
	} {
		expect.Equal(t, decode[recordsView](r, link("records.json", "topic", "t", "time", text)).Records[0].Offset, 1, text)
	}
}

func TestAMistakeShowsTheFormAgainWithAMessage(t *testing.T) {
	r := newRig(t)
	r.write("t", note{})
	numbers := streambed.Topic[int64, string]{Name: "numbers"}
	expect.OK(t, r.db.Update(t.Context(), func(tx *streambed.Tx) error {
		_, err := numbers.Write(tx, streambed.Message[int64, string]{})
		return err
	}))
	topology := streams.New("app")
	streams.Table(topology, numbers)
	_, err := streams.Start(t.Context(), r.db, topology, nil)
	expect.OK(t, err)
	for _, c := range []struct{ address, field, message string }{
		{"records?topic=t&time=soon", `name="time" value="soon"`, "write it as"},
		{"records?topic=t&offset=x&key=ada", `name="key" value="ada"`, "whole number"},
		{"records?topic=t&offset=1&time=2001-02-14", `name="offset" value="1"`, "only one"},
		{"records?topic=t&partition=7", `name="partition" value="7"`, "from 0 to 0"},
		{"records?topic=numbers&key=ada", `name="key" value="ada"`, "whole number"},
		{"table?app=app&name=numbers&key=ada", `name="key" value="ada"`, "whole number"},
	} {
		w := r.do(http.MethodGet, c.address)
		if body := w.Body.String(); w.Code != http.StatusBadRequest || !strings.Contains(body, c.field) || !strings.Contains(body, c.message) {
			t.Errorf("%s: status %d, want 400 with %s and %q: %s", c.address, w.Code, c.field, c.message, body)
		}
	}
}

func TestAGroupLinksToItsNextRecordAndSaysWhatItLost(t *testing.T) {
	r := newRig(t)
	r.create("t", streambed.TopicConfig{Partitions: 2})
	for p := range 2 {
		r.write("t", slices.Repeat([]note{{To: partition.At(p)}}, 10)...)
	}
	expect.OK(t, r.db.ResetGroup(t.Context(), "g", "t", streambed.AtOffset(2), 0)) // it has no commit in partition 1
	expect.OK(t, r.db.Trim(t.Context(), "t", streambed.Position{Offset: 7}))
	r.get("group?name=g", "lost 5 offsets",
		`href="records?offset=7&amp;partition=0&amp;topic=t"`, `href="records?offset=0&amp;partition=1&amp;topic=t"`)
	r.get("group.json?name=g", `"committed":2,"lost":5,"next":7,"end":10,"lag":3`, `"committed":null,"lost":0,"next":0,"end":10,"lag":10`)
	r.get("groups", ">lost 5<")
	r.get("metrics", `streambed_group_lost_offsets{group="g",partition="0",topic="t"} 5`)
}

func TestAGroupSaysWhoseItIs(t *testing.T) {
	r := newRig(t)
	app := r.furnish()
	r.get("group?name=counter", ">application<", `href="app?name=counter"`)
	expect.OK(t, app.Close())
	r.get("group?name=counter", ">stopped application<", `href="app?name=counter"`)
	r.get("group.json?name=counter", `"app":"counter","held":false`)

	release, err := access.Engine(r.db).Groups().Reserve("..") // as a mirror's push does
	expect.OK(t, err)
	defer release()
	if page := r.get("group?name=..", ">in use<"); strings.Contains(page, "app?name=") {
		t.Error("the page links to an application that does not exist")
	}
}
