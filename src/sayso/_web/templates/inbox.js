
if (byId("cards")) {
  const cards = byId("cards");
  live.address = () => "/inbox/changes?have=" + [...cards.querySelectorAll(":scope > :not(.ended)")].map((card) => card.id).join("+");
  live.apply = (changes) => {
    for (const [id, outcome] of Object.entries(changes.ended)) {
      byId(id).classList.add("ended");
      Object.assign(byId(id).querySelector(".state"), { className: "badge state", textContent: outcome });
      byId(id).removeAttribute("id");
    }
    cards.insertAdjacentHTML("beforeend", changes.cards.join(""));
    document.title = (changes.count ? `(${changes.count}) ` : "") + "Inbox · sayso";
    byId("count").textContent = `${changes.count} waiting`;
  };
}
