// Every page works without this script. It adds the refresh and the live tail, and keeps
// a list's place in its address. It inserts only markup that the server has escaped.
"use strict";

const refreshMillis = 5000;

// patch makes a node look like another, and touches only what differs. So what the reader
// has typed, focused or scrolled stays as it is.
function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeName !== wanted.nodeName || node.nodeType !== Node.ELEMENT_NODE) {
    node.replaceWith(wanted);
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const children = [...node.childNodes];
  const wantedChildren = [...wanted.childNodes];
  children.forEach((child, i) => (i < wantedChildren.length ? patch(child, wantedChildren[i]) : child.remove()));
  node.append(...wantedChildren.slice(children.length));
}

// update patches the page. A link that had the focus keeps it, even if its row has moved.
function update(main, wanted) {
  const target = document.activeElement.getAttribute("href");
  const linksToTarget = () => [...main.querySelectorAll("a[href]")].filter((a) => a.getAttribute("href") === target);
  const rank = linksToTarget().indexOf(document.activeElement);
  patch(main, wanted);
  linksToTarget()[rank]?.focus({ preventScroll: true });
}

async function refresh(main) {
  const notice = document.getElementById("stale");
  try {
    const response = await fetch(location.href);
    if (!response.ok) throw new Error(`the console answers ${response.status} ${response.statusText}`);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    notice.hidden = true;
    const isCopying = !getSelection().isCollapsed;
    if (!isCopying) update(main, page.querySelector("main"));
  } catch (error) {
    notice.textContent = `These figures are old: ${error instanceof TypeError ? "the console does not answer" : error.message}.`;
    notice.hidden = false;
  }
}

async function keepFresh(main) {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, refreshMillis));
    if (!document.hidden) await refresh(main);
  }
}

// withParameters returns an address with some parameters set.
function withParameters(address, parameters) {
  const url = new URL(address, location.href);
  for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
  return url;
}

function setAddress(address) {
  history.replaceState(null, "", address);
}

// A Tail keeps the newest records in a list. It is "off" at first, and then "on" or "paused".
// While it is paused it still listens, to count the records that wait.
class Tail {
  constructor(list, button) {
    this.list = list;
    this.button = button;
    this.status = document.getElementById("tail-status");
    this.here = list.dataset.here; // the address that shows the list as it is now
    this.after = button.dataset.after; // the Seq up to which the list is complete
    this.source = null;
    this.state = "off";
    this.ended = false;

    button.addEventListener("click", () => this.toggle());
    // Following a link pauses the tail, so that Back leads to the list that was left.
    list.addEventListener("click", (event) => {
      if (this.state === "on" && event.target.closest("a[href]")) this.enter("paused");
    });
    document.addEventListener("visibilitychange", () => this.connect());
    button.hidden = false;
    const asked = new URLSearchParams(location.search).get("tail");
    if (asked === "on" || asked === "paused") this.enter(asked);
    else setAddress(this.here);
  }

  // After the stream has ended, the list may be of a topic that is gone, so the page is loaded anew.
  toggle() {
    if (this.ended) location.assign(withParameters(this.button.dataset.newest, { tail: "on" }));
    else this.enter(this.state === "on" ? "paused" : "on");
  }

  enter(state) {
    this.state = state;
    this.button.ariaPressed = String(state === "on");
    this.status.textContent = state === "paused" ? "Paused" : "";
    setAddress(withParameters(state === "on" ? this.button.dataset.newest : this.here, { tail: state }));
    this.connect();
  }

  // A hidden tab gives up its connection, as a browser has only six for a host.
  connect() {
    this.source?.close();
    if (this.state === "off" || document.hidden) return;
    this.waiting = { count: 0, exact: true };
    this.source = new EventSource(withParameters(this.button.dataset.tail, { after: this.after }));
    this.source.onmessage = (message) => {
      const event = JSON.parse(message.data);
      if (this.state === "on") this.show(event, message.lastEventId);
      else this.count(event);
    };
    this.source.addEventListener("end", (message) => this.end(JSON.parse(message.data).error));
    this.source.onerror = () => {
      if (this.source.readyState === EventSource.CLOSED) this.end("the console refused the tail");
      else this.status.textContent = "Reconnecting";
    };
  }

  // A browser also ends the stream when the page is left, so the address must keep its place.
  end(why) {
    this.enter("paused");
    this.source?.close();
    this.ended = true;
    this.status.textContent = `Ended: ${why}`;
  }

  // show adds new rows at the top, and drops as many at the bottom. So the list is always
  // one page, and Older leads on from its last row.
  show(event, id) {
    this.after = id;
    this.here = event.here ?? this.here;
    this.status.textContent = "Waiting for records";
    this.setLinks("prev", null);
    if (!event.rows) return;
    document.getElementById("no-records")?.remove();
    this.list.insertAdjacentHTML("afterbegin", event.rows);
    const limit = Number(this.button.dataset.limit);
    const records = () => this.list.querySelectorAll("[data-seq]");
    let hasOlder = event.skipped > 0;
    while (records().length > limit || this.list.rows.length > 2 * limit) {
      this.list.deleteRow(-1);
      hasOlder = true;
    }
    const last = [...records()].at(-1);
    if (hasOlder && last) this.setLinks("next", { before: last.dataset.seq });
  }

  count(event) {
    const waiting = this.waiting;
    waiting.count += event.count + event.skipped;
    waiting.exact &&= event.skipped === 0 || this.button.dataset.exact === "true";
    const number = `${waiting.exact ? "" : "up to "}${waiting.count.toLocaleString("en")}`;
    this.status.textContent = `Paused: ${number} new ${waiting.count === 1 ? "record waits" : "records wait"}`;
    if (waiting.count > 0) this.setLinks("prev", { after: this.after });
  }

  // setLinks points the links to Newer ("prev") or Older ("next") at a place, or disables them.
  setLinks(rel, place) {
    for (const link of document.querySelectorAll(`a[rel=${rel}]`)) {
      if (place) link.href = withParameters(this.button.dataset.newest, place);
      else link.removeAttribute("href");
    }
  }
}

if (document.querySelector("[data-refresh]")) keepFresh(document.querySelector("main"));
const tailButton = document.getElementById("tail");
if (tailButton) new Tail(document.getElementById("records"), tailButton);
