// A list of recorded verdicts, as Recent and Compare show it, with its single keys.

import { link } from "./address.js";
import { get, post } from "./api.js";
import { badge, counted, element, foreign, from, moment, note, opener, signed, table, visible } from "./dom.js";
import { teacher } from "./teach.js";

const NAMES_SHOWN = 3;
const choices = new Map(); // Whom to teach, by the row's link.

/** `columns` take the place of the verdict's. `taught(verdict)` hears that a row may have been labelled. */
export function verdictList(verdicts, { columns = { Verdict: verdictCell }, taught = () => {} } = {}) {
  return element("div.card.flush", { keydown },
    element("p.unseen", { role: "status" }, counted(verdicts.length, "verdict")),
    table("list.verdicts", ["Time", ...Object.keys(columns), "Message", "Teach"],
      verdicts.map((each) => row(each, Object.values(columns), () => taught(each)))));
}

export const keyHelp = () =>
  element("p.muted.keys", {}, [["j", "next"], ["k", "previous"], ["h", "ham"], ["s", "spam"], ["Enter", "why"]]
    .map(([key, meaning]) => element("span", {}, element("kbd", {}, key), ` ${meaning}`)));

export function coverage({ oldest, days, node, in_cluster }) {
  const reach = oldest ? `reaches back to ${moment(oldest)}` : "is empty";
  const nodes = in_cluster ? ` It covers only the node ${node}, so ask the cluster’s others too.` : "";
  return element("p.muted", {}, `The record ${reach}, and keeps ${counted(days, "day")} at most.${nodes}`);
}

export function recordTeacher({ id, subject, users, for_user, lessons }, memory, taught) {
  async function learn(label, user) {
    const { outcome, personal } = await post(`recent/learn/${label}`, { id, user });
    return { outcome, personal, nextCopy: (await get("recent/explain", { id })).next_copy };
  }
  if (for_user) memory.whom ??= for_user;
  return teacher({ subject, users: [...new Set([for_user, ...users])].filter(Boolean), lessons, learn, memory, taught });
}

export const scored = ({ verdict, score }) => [badge(verdict), element("span.score", {}, signed(score, 1))];

/** If the search named a user, this is the verdict that their copy got. */
export function verdictCell(row) {
  if (row.for_user) return [...scored(row.explained), row.users.length > 1 && note("for ", foreign(row.for_user))];
  const differing = Object.entries(row.mailboxes).filter(([, own]) => own.verdict !== row.verdict);
  return [...scored(row), ...differing.slice(0, NAMES_SHOWN).map(([user, own]) => note(`${own.verdict} for `, foreign(user)))];
}

function row(verdict, cells, taught) {
  const { id, time, subject, sender, sender_address, users, for_user, queue_id, gist } = verdict;
  const href = link("message", { id, user: for_user });
  const memory = choices.set(href, { whom: choices.get(href)?.whom }).get(href);
  const to = users.slice(0, NAMES_SHOWN).join(", ") + (users.length > NAMES_SHOWN ? ", …" : "");
  const [title, buttons] = [opener(href, subject), element("div", {}, recordTeacher(verdict, memory, taught))];
  title.addEventListener("returned", async () => {
    const { turn } = memory;
    const now = await get("recent/explain", { id, user: for_user }).catch(() => null);
    if (!now || turn !== memory.turn) return; // A key was quicker.
    memory.last = null;
    buttons.replaceChildren(recordTeacher(now, memory, taught));
    taught();
  });
  return [
    moment(time),
    ...cells.map((cell) => cell(verdict)),
    [
      element("div.title", {}, title, element("span.spare.muted", { title: visible(gist) }, foreign(gist))),
      from(sender, sender_address, element("span.spare", {}, to && ["to ", foreign(to)], queue_id && [" · ", foreign(queue_id)])),
    ],
    buttons,
  ];
}

function keydown(event) {
  const here = event.target.closest("tbody tr");
  if (!here || event.target.matches("select") || !isPlain(event)) return;
  const action = here.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (action && event.repeat) return; // A key held down must not teach a whole page.
  action?.click();
  const next = event.key === "k" ? here.previousElementSibling : (action || event.key === "j") && here.nextElementSibling;
  if (next) next.querySelector("a").focus();
}

const isPlain = ({ ctrlKey, metaKey, altKey }) => !(ctrlKey || metaKey || altKey);

// From anywhere but a field, j goes to the first row.
addEventListener("keydown", (event) => {
  if (event.key !== "j" || !isPlain(event) || event.target.closest("tbody, input, select, textarea")) return;
  document.querySelector("[data-view]:not([hidden]) .verdicts a")?.focus();
});
