// A list of recorded verdicts, as Recent and Compare show it, with its single keys.

import { link } from "./address.js";
import { get, post } from "./api.js";
import { CLOCK, DAY, badge, counted, element, foreign, moment, note, opener, signed, table } from "./dom.js";
import { teacher } from "./teach.js";

const NAMES_SHOWN = 3;
const choices = new Map(); // Whom to teach, by the verdict's id.

export function verdictList(verdicts, extra = () => null) {
  return element("div.card.flush", { keydown },
    element("p.unseen", { role: "status" }, counted(verdicts.length, "verdict")),
    table("list.verdicts", ["Time", "Verdict", "Message", "Teach"], verdicts.map((each) => row(each, extra(each)))));
}

export const keyHelp = () =>
  element("p.muted.keys", {}, [["j", "next"], ["k", "previous"], ["h", "ham"], ["s", "spam"], ["Enter", "why"]]
    .map(([key, meaning]) => element("span", {}, element("kbd", {}, key), ` ${meaning}`)));

export function coverage({ oldest, days, node, in_cluster }) {
  const reach = oldest ? `reaches back to ${moment(oldest)}` : "is empty";
  const nodes = in_cluster ? ` It covers only the node ${node}, so ask the cluster’s others too.` : "";
  return element("p.muted", {}, `The record ${reach}, and keeps ${counted(days, "day")} at most.${nodes}`);
}

export function recordTeacher({ id, subject, users }, memory, taught) {
  async function learn(label, user) {
    const { outcome, personal } = await post(`recent/learn/${label}`, { id, user });
    return { outcome, personal, nextCopy: (await get("recent/explain", { id })).next_copy };
  }
  return teacher({ subject, users, learn, memory, taught });
}

function row(verdict, extra) {
  const { id, time, subject, sender, users, queue_id, score, mailboxes, lessons, gist } = verdict;
  const differing = Object.entries(mailboxes).filter(([, own]) => own.verdict !== verdict.verdict);
  const to = users.slice(0, NAMES_SHOWN).join(", ") + (users.length > NAMES_SHOWN ? ", …" : "");
  const memory = choices.set(id, { whom: choices.get(id)?.whom }).get(id);
  const earlier = element("div", {}, lessons.slice(0, NAMES_SHOWN).map(({ kind, label, user }) =>
    note(`${kind === "observation" ? "Seen" : "Taught"} as ${label} for `, user ? foreign(user) : "the site")));
  return [
    [element("div", {}, moment(time, { ...CLOCK, second: "2-digit" })), note(moment(time, DAY))],
    [
      element("div", {}, badge(verdict.verdict), element("span.score", {}, signed(score, 1))),
      ...differing.slice(0, NAMES_SHOWN).map(([user, own]) => note(`${own.verdict} for `, foreign(user))),
      extra,
    ],
    [
      opener(link("message", { id }), subject),
      note(sender ? foreign(sender) : "No sender", to && [" to ", foreign(to)], queue_id && [" · ", foreign(queue_id)]),
      note(foreign(gist)),
    ],
    [recordTeacher(verdict, memory, () => earlier.remove()), earlier],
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
