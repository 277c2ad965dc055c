// The allow and deny lists. The first form chooses what is shown, and the second adds to that list.

import { follow } from "./address.js";
import { get, post } from "./api.js";
import { element, empty, foreign, number, table, visible } from "./dom.js";
import { Panel, showMore } from "./panel.js";

const PAGE = 100;
const OUTCOMES = { added: "was added to", present: "was already on" };
const panel = new Panel("lists");
const { notice } = panel;
const adding = panel.section.querySelector("form.adding");
let shown;

export function show(state, limit = PAGE) {
  shown = state;
  const { list: name, search } = state;
  notice.replaceChildren();
  adding.elements.add.textContent = `Add to the ${name} list`;
  return panel.load(async () => {
    const { total, entries, warning } = await get(`${name}/list`, { all: 1, search, limit });
    const caution = warning && element("p.card", {}, warning);
    if (!total && search) return [caution, empty("No entries match", "Search for less to see more.")];
    if (!total) return [caution, empty(`The ${name} list is empty`, "Add an address or a domain above.")];
    const count = element("p");
    let left = total;
    const recount = (change) => (count.textContent = `${number((left += change))} ${left === 1 ? "entry" : "entries"}`);
    recount(0);
    return [
      caution,
      count,
      element("div.card.flush", {}, table("list.senders", ["Sender", "For", "Action"], entries.map((each) => row(name, each, recount)))),
      total > limit && showMore(panel, () => show(state, limit + PAGE)),
    ];
  });
}

const row = (name, { entry, user, in_settings }, recount) => [
  element("div.address", {}, foreign(entry)),
  user ? element("div.line", {}, foreign(user)) : element("span.muted", {}, "Everyone"),
  in_settings ? element("span.muted", {}, "In the settings") : remover(name, entry, user, recount),
];

/** A removed entry keeps its row, so that nothing else comes under the pointer, and it can be put back. */
function remover(name, entry, user, recount) {
  const button = element("button", { "aria-label": `Remove ${entry}`, click }, "Remove");
  async function click() {
    const isRemoved = button.classList.contains("removed");
    if (!(await edit(name, isRemoved ? "add" : "remove", entry, user))) return;
    if (button.classList.contains("removed") !== isRemoved) return; // An earlier press has done the same.
    button.classList.toggle("removed");
    button.textContent = isRemoved ? "Remove" : "Put back";
    button.ariaLabel = `${button.textContent} ${entry}`;
    recount(isRemoved ? 1 : -1);
  }
  return button;
}

/** Resolves to the daemon's answer, or to nothing if it refused. */
async function edit(name, verb, entries, user) {
  try {
    const answer = await post(`${name}/${verb}`, { user }, entries);
    panel.say(null);
    return answer;
  } catch (failure) {
    notice.replaceChildren();
    panel.say(failure);
    panel.error.scrollIntoView({ block: "nearest" });
  }
}

adding.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { entry, user } = adding.elements;
  const name = panel.form.elements.list.value;
  const answer = await edit(name, "add", entry.value, user.value.trim());
  if (!answer) return;
  adding.reset();
  await show(shown);
  const said = ([added, outcome]) => `${added} ${OUTCOMES[outcome]} the ${name} list for ${answer.user || "everyone"}.`;
  notice.textContent = visible(Object.entries(answer.outcomes).map(said).join(" "));
});
follow(panel.form, show);
