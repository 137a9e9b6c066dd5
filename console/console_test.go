package console

import (
	"html"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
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
					seen[to.String()], queue = true, append(queue, to.String())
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
		{"records?topic=t&before=1.2", 400, "not a place"},
		{"records?topic=t&time=soon", 400, "2026-01-31"},
		{"records?topic=t&time=1&offset=1", 400, "only one"},
		{"records?topic=t&order=best", 400, "newest or oldest"},
		{"record?topic=t&offset=0", 410, "the oldest is 1"},
		{"record?topic=t&offset=9223372036854775807", 404, "next record gets 3"},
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
		r.get(listed[offset].Link("record"))
		if alone := decode[recordView](r, listed[offset].Link("record.json")); alone.Millis != millis || listed[offset].Millis != millis {
			t.Errorf("%d is listed as %d, and shown as %d", millis, listed[offset].Millis, alone.Millis)
		}
	}
}

func TestTimesAreTypedAsOnTheCommandLine(t *testing.T) {
	for _, text := range []string{"2026-01-01", "2026-01-01 00:00", "2026-01-01T00:00Z", "2026-01-01T02:00+02:00", "2026-01-01T00:00:00Z"} {
		if millis, err := parseMillis(text); err != nil || millis != epoch.UnixMilli() {
			t.Errorf("%s is %d, %v", text, millis, err)
		}
	}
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
