// The allow and deny lists. The first form chooses what is shown, and the second adds to that list.

import { follow } from "./address.js";
import { get, post } from "./api.js";
import { element, empty, foreign, number, table, visible } from "./dom.js";
import { Panel, showMore } from "./panel.js";

const PAGE = 100;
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
    return [
      caution,
      element("p", {}, `${number(total)} ${total === 1 ? "entry" : "entries"}`),
      element("div.card.flush", {}, table("list.senders", ["Sender", "For", "Action"], entries.map((each) => row(name, each)))),
      total > limit && showMore(panel, limit, () => show(state, limit + PAGE)),
    ];
  });
}

const row = (name, { entry, user, in_settings }) => [
  element("div.line", {}, foreign(entry)),
  user ? element("div.line", {}, foreign(user)) : element("span.muted", {}, "Everyone"),
  in_settings
    ? element("span.muted", {}, "In the settings")
    : element("button", { "aria-label": `Remove ${entry}`, click: () => edit(name, "remove", [entry], user) }, "Remove"),
];

const OUTCOMES = {
  added: "was added to",
  present: "was already on",
  removed: "was removed from",
  absent: "was no longer on",
  in_settings: "is also in the settings, so it stays on",
};

/** Resolves to whether the daemon took the change. */
async function edit(name, verb, entries, user) {
  try {
    const answer = await post(`${name}/${verb}`, { user }, entries.join("\n"));
    await show(shown);
    const said = Object.entries(answer.outcomes).map(([entry, outcome]) =>
      `${entry} ${OUTCOMES[outcome]} the ${name} list for ${answer.user || "everyone"}.`);
    notice.textContent = visible(said.join(" "));
    if (verb === "remove") notice.focus();
    return true;
  } catch (failure) {
    notice.replaceChildren();
    panel.say(failure);
    return false;
  }
}

adding.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { entry, user } = adding.elements;
  if (await edit(panel.form.elements.list.value, "add", entry.value.split(/[\s,]+/), user.value.trim())) entry.value = "";
});
follow(panel.form, show);
