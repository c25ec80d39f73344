"use strict";
// Every page works without this. It adds only what changes while a page is open.

const byId = (id) => document.getElementById(id);
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Fetch from the console. A refusal is thrown with the server's message, `code` and `status`. */
async function call(url, options = {}, manner = "stay") {
  const headers = { "Sayso-Script": manner };
  const response = await fetch(url, { signal: AbortSignal.timeout(30000), headers, ...options });
  if (response.ok) return response;
  const { message, error } = await response.json();
  throw Object.assign(new Error(message), { code: error, status: response.status });
}

async function getPage(url) {
  return new DOMParser().parseFromString(await (await call(url)).text(), "text/html");
}

/** Put a message in an element, with what it has in backticks set as code. */
function say(element, message) {
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  element.replaceChildren(...message.split(/`([^`]+)`/).map((text, n) => (n % 2 ? code(text) : text)));
}

const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

let toastTimer;
function toast(message) {
  say(byId("toast"), message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 4000 + 40 * message.length);
}

// ---- Keeping the page true

/** Change the page without moving what is being read. If a button moves all the same, none takes a click for a moment. */
let movingTimer;
function inPlace(change) {
  const topOf = (element) => element.getBoundingClientRect().top;
  const inView = (element) => topOf(element) > 0 && topOf(element) < innerHeight;
  const places = (selector) => [...document.querySelectorAll(selector)].filter(inView).map((it) => [it, topOf(it)]);
  const buttons = places("main button"), anchors = places("main article");
  change();
  const [anchor, top] = anchors.find(([it]) => it.isConnected) ?? [];
  if (anchor && scrollY) scrollBy(0, topOf(anchor) - top);
  if (buttons.some(([it, top]) => it.isConnected && Math.abs(topOf(it) - top) > 2)) holdClicks();
}

function holdClicks() {
  byId("main").classList.add("moving");
  clearTimeout(movingTimer);
  movingTimer = setTimeout(() => byId("main").classList.remove("moving"), 600);
}

/** Give an element the content of a newer copy, and keep what was typed, opened and focused in it. */
function renew(element, newer) {
  const controls = (root) => [...root.querySelectorAll("input:not([type=hidden]), select, details, summary, button, a")];
  const nameOf = (it) => [it.tagName, it.closest("form")?.getAttribute("action"), it.name, it.matches("button, a") && it.textContent].join();
  const before = new Map(controls(element).map((it) => [nameOf(it), it]));
  const focused = element.contains(document.activeElement) && nameOf(document.activeElement);
  element.replaceChildren(...newer.childNodes);
  for (const control of controls(element)) {
    const old = before.get(nameOf(control));
    if (old?.matches("input, select")) Object.assign(control, { value: old.value, checked: old.checked });
    if (old?.open) control.open = true;
  }
  if (focused) (controls(element).find((it) => nameOf(it) === focused && !it.disabled) ?? element).focus({ preventScroll: true });
}

/** A page may replace these, to ask for more than the status in the same request. */
const live = { address: () => "/status", apply() {} };

// An element with an id and `data-live` is kept as the server would now send it.
const withoutKeys = (element) => element.innerHTML.replace(/name="(once|csrf)" value="[^"]*"/g, "");
const lastSent = new Map([...document.querySelectorAll("[data-live]")].map((it) => [it.id, withoutKeys(it)]));

let livePartsDue = 0;
async function renewLiveParts() {
  if (!lastSent.size || document.hidden || Date.now() < livePartsDue) return;
  const started = Date.now(), page = await getPage(location.href);
  // A page that is slow to make is asked for less often.
  livePartsDue = Date.now() + 3 * (Date.now() - started);
  for (const [id, sent] of lastSent) {
    const newer = page.getElementById(id), badge = byId(id)?.querySelector(".badge");
    if (newer && withoutKeys(newer) !== sent) {
      lastSent.set(id, withoutKeys(newer));
      byId(id).className = newer.className;
      inPlace(() => renew(byId(id), newer));
      holdClicks();
    }
    // A row that has left the page can't be followed, so it must stop saying that it waits.
    if (!newer && badge) Object.assign(badge, { className: "badge", textContent: "reload" });
    if (!newer?.hasAttribute("data-live")) lastSent.delete(id);
  }
}

let shownHalts, signedIn = () => {};
async function update() {
  try {
    const status = await (await call(live.address())).json();
    for (const field of document.getElementsByName("csrf")) field.value = status.csrf;
    byId("signed-out").close();
    signedIn();
    inPlace(() => {
      byId("offline").hidden = true;
      if (byId("halted") && shownHalts !== status.halts) byId("halted").innerHTML = shownHalts = status.halts;
      live.apply(status);
    });
    await renewLiveParts();
  } catch (error) {
    inPlace(() => (byId("offline").hidden = error.status === 401));
    if (error.status === 401 && !byId("signed-out").open) byId("signed-out").showModal();
  }
}

// Updates take turns, so that an older answer never overwrites a newer one.
let updating = Promise.resolve();
const refresh = () => (updating = updating.then(update));

async function follow() {
  for (;;) {
    await pause(700);
    await refresh();
  }
}

// ---- Forms. One with `data-stay` leaves the page where it is, and one with `data-plain` is left to the browser.

async function send(form, body) {
  const post = () => call(form.getAttribute("action"), { method: "POST", body }, "stay" in form.dataset ? "stay" : "go");
  try {
    return await post();
  } catch (error) {
    if (!body.has("csrf") || !["unauthorized", "stale_form"].includes(error.code)) throw error;
    await new Promise((resolve) => {
      const earlier = signedIn;
      signedIn = () => resolve(earlier());
      refresh();
    });
    body.set("csrf", document.getElementsByName("csrf")[0].value);
    return await post();
  }
}

function showRefusal(form, error) {
  const message = error.code ? error.message : "the server can't be reached, so this may not have been done; send it again";
  const banner = Object.assign(document.createElement("p"), { className: "banner deny refusal", role: "alert" });
  say(banner, sentence(message));
  if (form.isConnected) form.append(banner);
  else toast(sentence(message));
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  form.querySelector(".refusal")?.remove();
  try {
    const { notice, path } = await (await send(form, new URLSearchParams(new FormData(form, event.submitter)))).json();
    // The form stays busy while the next page loads.
    if (!("stay" in form.dataset)) return location.assign(path);
    if (notice) toast(notice);
    form.reset();
    if (form.elements.once) form.elements.once.value += "+";
    form.dispatchEvent(new CustomEvent("sent", { bubbles: true }));
    await refresh();
  } catch (error) {
    if (error.code === "already_decided") await refresh();
    showRefusal(form, error);
  }
  form.ariaBusy = null;
});

// The second click of a double click does nothing, even on the next page.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form button")) event.preventDefault();
});

// A page that the browser brings back from memory would have a busy form and a spent key.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// ---- Particular pages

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

if (byId("signed-out")) follow();
if (byId("found")) searchOn(byId("found"));
if (document.querySelector("[data-reload]")) awaitResult();
for (const button of document.querySelectorAll("[data-back]")) {
  button.hidden = history.length < 2;
  button.addEventListener("click", () => history.back());
}
