// Every page works without this script. It adds the refresh and the live tail, and
// inserts only markup that the server's templates have escaped.
"use strict";

const refreshMillis = 5000;

// A refresh must not take away what the reader is typing or copying.
function isBusy(main) {
  const typing = main.contains(document.activeElement) && document.activeElement.matches("input, select");
  return document.hidden || typing || !getSelection().isCollapsed;
}

async function refresh(main) {
  const notice = document.getElementById("stale");
  try {
    const response = await fetch(location.href);
    if (!response.ok) throw new Error(`the console answers ${response.status} ${response.statusText}`);
    const next = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    notice.hidden = true;
    if (isBusy(main) || next.innerHTML === main.innerHTML) return;
    const scrolled = [...main.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
    const focused = [...main.querySelectorAll("a, button")].indexOf(document.activeElement);
    main.replaceChildren(...next.childNodes);
    main.querySelectorAll(".scroll").forEach((box, i) => (box.scrollLeft = scrolled[i] ?? 0));
    main.querySelectorAll("a, button")[focused]?.focus({ preventScroll: true });
  } catch (error) {
    notice.textContent = `These figures are old: ${error instanceof TypeError ? "the console does not answer" : error.message}.`;
    notice.hidden = false;
  }
}

async function keepFresh(main) {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, refreshMillis));
    if (!isBusy(main)) await refresh(main);
  }
}

function offerTail(button) {
  const rows = document.getElementById("records");
  const status = document.getElementById("tail-status");
  const address = new URL(button.dataset.tail, location.href);
  const keptRows = 500;
  let source = null;

  function stop(why) {
    source?.close();
    source = null;
    status.textContent = why;
  }

  function receive(message) {
    const event = JSON.parse(message.data);
    address.searchParams.set("after", message.lastEventId);
    status.textContent = "Waiting for records";
    if (event.skipped > 0) {
      const gap = rows.insertRow(0).insertCell();
      gap.colSpan = 6;
      gap.className = "gap";
      gap.textContent = `${event.skipped.toLocaleString("en")} offsets passed over to keep up`;
    }
    if (!event.rows) return;
    document.getElementById("no-records")?.remove();
    rows.insertAdjacentHTML("afterbegin", event.rows);
    while (rows.rows.length > keptRows) {
      rows.deleteRow(-1);
      // The page's own cursor no longer follows its last row.
      document.querySelectorAll("a[rel=next]").forEach((older) => older.removeAttribute("href"));
    }
  }

  function end(why) {
    button.ariaPressed = "false";
    stop(why);
  }

  // A hidden tab lets go of its connection, as a browser has only six for a host.
  function update() {
    stop("");
    if (button.ariaPressed !== "true" || document.hidden) return;
    source = new EventSource(address);
    source.onmessage = receive;
    source.addEventListener("end", (message) => end(`Ended: ${JSON.parse(message.data).error}`));
    source.onerror = () => {
      if (source.readyState === EventSource.CLOSED) end("Ended: the console refused the tail");
      else status.textContent = "Reconnecting";
    };
  }

  button.addEventListener("click", () => {
    button.ariaPressed = String(button.ariaPressed !== "true");
    update();
  });
  document.addEventListener("visibilitychange", update);
  button.hidden = false;
}

if (document.querySelector("[data-refresh]")) keepFresh(document.querySelector("main"));
document.querySelectorAll("[data-tail]").forEach(offerTail);
