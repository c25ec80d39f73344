
// ---- The inbox, and the page of one request

const cards = byId("cards");
const openCards = () => [...cards.querySelectorAll(":scope > :not(.ended)")];
const parsed = (html) => Object.assign(document.createElement("template"), { innerHTML: html }).content.firstElementChild;
const picks = () => [...cards.querySelectorAll("[form=selection]")];

// Cards are only ever added at the end, and one that is decided keeps its place and height, so that no
// other request slides under a click.
function applyChanges(changes) {
  for (const [id, html] of Object.entries(changes.changed)) {
    const card = byId(id), newer = parsed(html), hadFocus = card.contains(document.activeElement);
    if (id in changes.ended) card.style.minHeight = `${card.offsetHeight}px`;
    else holdClicks();
    if (newer) {
      card.dataset.version = newer.dataset.version;
      renew(card, newer);
    } else {
      card.querySelectorAll(".actions, [form=selection]").forEach((it) => it.remove());
      Object.assign(card.querySelector(".state"), { className: "badge state", textContent: changes.ended[id] });
      if (hadFocus) card.focus({ preventScroll: true });
    }
    if (id in changes.ended) card.classList.add("ended"), card.removeAttribute("id");
  }
  if ("alone" in cards.dataset) return;
  cards.append(...changes.cards.filter(Boolean).map(parsed));
  document.title = (changes.count ? `(${changes.count}) ` : "") + "Inbox · sayso";
  if (byId("count").textContent !== changes.counted) byId("count").textContent = changes.counted;
  if (byId("pages").dataset.shown !== changes.pages) {
    byId("pages").dataset.shown = changes.pages;
    renew(byId("pages"), parsed(`<div>${changes.pages}</div>`));
  }
  // A request that is under review is dimmed there too, once someone has decided it.
  for (const [id, outcome] of Object.entries(changes.ended)) {
    const badge = byId(`reviewed-${id}`)?.querySelector(".state");
    if (badge) Object.assign(badge, { className: "badge state", textContent: outcome }).closest(".card").classList.add("ended");
  }
  countPicks();
}

function countPicks() {
  if (byId("picked")) byId("picked").textContent = picks().filter((it) => it.checked).length;
}

function pickAll() {
  for (const pick of picks()) pick.checked = true;
  countPicks();
}

async function review(event) {
  event.preventDefault();
  const dialog = byId("reviewing");
  try {
    const page = await getPage(`/inbox/selection?${new URLSearchParams(new FormData(event.target))}`);
    dialog.replaceChildren(page.getElementById("reviewed"));
  } catch {
    return toast("The selection can't be loaded. Try again.");
  }
  for (const form of dialog.querySelectorAll("form")) form.dataset.stay = "";
  dialog.querySelector("[data-close]").onclick = () => (dialog.close(), false);
  dialog.showModal();
}

async function preview(form) {
  const query = () => `${new URLSearchParams([...new FormData(form)].filter(([name]) => !["csrf", "once"].includes(name)))}`;
  const asked = query(), shown = form.querySelector(".preview");
  form.querySelector(".refusal")?.remove();
  await pause(150);
  if (asked !== query()) return;
  try {
    const html = await (await call(`${form.dataset.preview}?${asked}`)).text();
    if (asked === query()) Object.assign(shown, { innerHTML: html, className: "preview" });
  } catch (error) {
    if (asked !== query()) return;
    shown.className = "preview bad";
    say(shown, error.code ? sentence(error.message) : "The preview can't be loaded.");
  }
}

function move(card, step) {
  const all = [...cards.children], isOpen = (it) => !it.matches(".ended");
  const ahead = step > 0 ? all.slice(all.indexOf(card) + 1) : all.slice(0, Math.max(all.indexOf(card), 0)).reverse();
  const next = card ? ahead.find(isOpen) : all.find((it) => isOpen(it) && it.getBoundingClientRect().bottom > 0);
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: next.offsetHeight > innerHeight - 150 ? "start" : "nearest" });
}

function isInSight(card) {
  const { top, bottom } = card.getBoundingClientRect();
  return bottom > 0 && top < innerHeight && !card.closest(".moving");
}

const shortcuts = {
  j: (card) => move(card, 1),
  k: (card) => move(card, -1),
  a: (card) => card && isInSight(card) && card.querySelector("[data-approve]")?.click(),
  r: (card) => card?.querySelector("[name=reason]")?.focus(),
  x: (card) => card?.querySelector("[form=selection]")?.click(),
  X: pickAll,
  v: () => picks().some((it) => it.checked) && byId("selection").requestSubmit(),
  "/": () => byId("filters")?.elements[0].focus(),
  "?": () => byId("shortcuts") && Object.assign(byId("shortcuts"), { open: true }).scrollIntoView(),
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const card = event.target.closest("#cards > *");
  if (event.target.matches("input:not([type=checkbox]), select")) {
    if (event.key === "Escape") (card ?? byId("main")).focus({ preventScroll: true });
  } else if (Object.hasOwn(shortcuts, event.key) && !(event.repeat && event.key === "a")) {
    event.preventDefault();
    shortcuts[event.key](card);
  }
}

if (cards) {
  live.address = () => {
    const query = new URLSearchParams("alone" in cards.dataset ? "alone=1" : location.search);
    query.set("have", openCards().map((card) => `${card.id}.${card.dataset.version ?? ""}`).join(" "));
    return `/inbox/changes?${query}`;
  };
  live.apply = applyChanges;
  document.addEventListener("keydown", onKey);
  cards.addEventListener("change", countPicks);
  cards.addEventListener("input", ({ target }) => target.form?.dataset.preview && preview(target.form));
  const opened = ({ target }) => target.open && target.querySelector("[data-preview]");
  cards.addEventListener("toggle", (event) => opened(event) && preview(opened(event)), true);
  for (const id of ["shortcuts", "pick-all"]) byId(id)?.removeAttribute("hidden");
  byId("pick-all")?.addEventListener("click", pickAll);
  byId("selection")?.addEventListener("submit", review);
  byId("reviewing")?.addEventListener("sent", () => byId("reviewing").close());
}
