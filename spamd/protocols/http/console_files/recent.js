import { get, post, settings } from "./api.js";
import { CLOCK, DAY, badge, counted, element, empty, foreign, moment, signed, table } from "./dom.js";
import { Panel, onChange, showMore } from "./panel.js";
import { realUsers, teacher } from "./teach.js";

const PAGE = 50;
const panel = new Panel("recent");

// The list never refreshes by itself: a row must not move from under a click that teaches.
export function show(limit = PAGE) {
  return panel.load(async () => {
    const q = panel.form.elements.q.value.trim();
    const [{ enabled, verdicts }, status] = await Promise.all([get("recent", { q, limit: limit + 1 }), settings()]);
    if (!enabled) return [empty("Recent verdicts are switched off", "Set recent_verdicts to true and reload spamd.")];
    if (!verdicts.length && q) return [empty("Nothing matches", "Every word must appear. Older mail has left memory.")];
    if (!verdicts.length) return [empty("No mail yet", "Messages appear here as spamd scans them.")];
    const rows = verdicts.slice(0, limit).map((verdict) => row(verdict, status));
    return [
      element("p.unseen", { role: "status" }, counted(rows.length, "verdict")),
      element("div.card.flush", {}, table("list.verdicts", ["Time", "Verdict", "Message", "Teach"], rows)),
      verdicts.length > limit && showMore(panel, limit, () => show(limit + PAGE)),
    ];
  });
}

function row(verdict, status) {
  const { id, time, subject, sender, user, recipients, rule, score, queue_id } = verdict;
  const named = realUsers([user], status);
  const users = named.length ? named : realUsers(recipients, status);
  const line = (...parts) => element("div.line.muted", {}, ...parts);
  return [
    [element("div", {}, moment(time, { ...CLOCK, second: "2-digit" })), line(moment(time, DAY))],
    [
      element("div", {}, badge(verdict.verdict), element("span.score", {}, signed(score, 1))),
      !rule.startsWith("LOOKS_") && line(rule.toLowerCase().replaceAll("_", " ")),
    ],
    [
      element("div.subject", {}, subject ? foreign(subject) : element("span.muted", {}, "No subject")),
      line(sender ? foreign(sender) : "No sender"),
      line(verdict.interface, queue_id && [" · ", foreign(queue_id)], users.flatMap((name) => [" · to ", foreign(name)])),
    ],
    teacher(subject, users, (label, whom) => post(`recent/learn/${label}`, { id, user: whom })),
  ];
}

onChange(panel.form, () => show());
