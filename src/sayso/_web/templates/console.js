"use strict";
// Every page works without this. It adds only what changes while a page is open.

const byId = (id) => document.getElementById(id);
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function get(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(15000) });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

async function getPage(url) {
  return new DOMParser().parseFromString(await (await get(url)).text(), "text/html");
}

// Cards are only ever added at the end, and one that is decided stays in place, so that no other
// request slides under a click. For the same reason, a halt's banner waits until none is open.
async function followInbox(cards) {
  for (;;) {
    await pause(700);
    const open = [...cards.querySelectorAll(":scope > :not(.ended)")].map((card) => card.id);
    let status;
    try {
      const changes = await (await get("/inbox/changes?have=" + open.join("+"))).json();
      for (const [id, outcome] of Object.entries(changes.ended)) {
        byId(id).classList.add("ended");
        Object.assign(byId(id).querySelector(".state"), { className: "badge state", textContent: outcome });
        byId(id).removeAttribute("id");
      }
      if (!open.length && byId("halted").dataset.shown !== changes.halts) {
        byId("halted").innerHTML = byId("halted").dataset.shown = changes.halts;
      }
      cards.insertAdjacentHTML("beforeend", changes.cards.join(""));
      document.title = (changes.count ? `(${changes.count}) ` : "") + "Inbox · sayso";
      status = `${changes.count} waiting`;
    } catch {
      status = "Can't reach the server; retrying";
    }
    if (byId("count").textContent !== status) byId("count").textContent = status;
  }
}

// One request looks at a bounded stretch of the record, so go on until the page is full.
async function searchOn(found) {
  let link;
  while ((link = document.querySelector("#rest a")) && found.children.length < found.dataset.size) {
    link.textContent = "Searching older calls…";
    const page = await getPage(link.href).finally(() => (link.textContent = "Search older calls"));
    found.append(...page.getElementById("found").children);
    byId("rest").replaceWith(page.getElementById("rest"));
  }
}

async function awaitResult() {
  do await pause(1000);
  while ((await getPage(location.href)).querySelector("[data-reload]"));
  location.reload();
}

if (byId("cards")) followInbox(byId("cards"));
if (byId("found")) searchOn(byId("found"));
if (document.querySelector("[data-reload]")) awaitResult();
for (const button of document.querySelectorAll("[data-back]")) {
  button.hidden = history.length < 2;
  button.addEventListener("click", () => history.back());
}
