
// One request counts a bounded stretch of the record, so go on to its start.
async function countOn(total) {
  let count = Number(total.dataset.count), before = total.dataset.before;
  const address = new URL(total.dataset.from, location.href);
  while (before !== null) {
    address.searchParams.set("before", before);
    const response = await fetch(address);
    if (!response.ok) return;
    const step = await response.json();
    count += step.count;
    before = step.before;
    const words = `${count.toLocaleString("en")} call${count === 1 ? "" : "s"}`;
    total.textContent = before === null ? words : `At least ${words}`;
    // A page that nobody looks at puts no load on the server.
    while (before !== null && document.hidden) await pause(1000);
  }
}

if (byId("total")?.dataset.from) countOn(byId("total"));
