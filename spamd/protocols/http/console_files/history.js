import { get, post } from "./api.js";
import { badge, counted, element, empty, foreign, moment, number, table, visible } from "./dom.js";
import { Panel, onChange, showMore } from "./panel.js";

const PAGE = 50;
const PREVIEWED = 5;
const panel = new Panel("history");
const notice = panel.section.querySelector(".notice");
const { who, user, label, seconds, last } = panel.form.elements;

export function show(limit = PAGE) {
  notice.replaceChildren();
  user.parentElement.hidden = who.value !== "user";
  return panel.load(async () => {
    if (who.value === "user" && !user.value.trim()) return [empty("Which user?", "Type a login or an address.")];
    if (!last.validity.valid) throw new Error("“Only the latest” must be a whole number from 1 to 1,000,000.");
    const selection = {
      user: who.value === "user" ? user.value.trim() : "",
      site: who.value === "site" ? 1 : "",
      label: label.value,
      since: seconds.value && (await get("status")).now - seconds.value, // By the daemon's clock, not the browser's.
      last: last.value && last.valueAsNumber,
    };
    const isNarrowed = Object.values(selection).some(Boolean);
    const history = await get("history", { ...selection, limit });
    if (!history.total && isNarrowed) return [empty("No lessons match", "Widen the filters to see more.")];
    if (!history.total) return [empty("No lessons yet", "Teach from Recent or Explain, or run spamd learn.")];
    return [
      element("div.heading", {},
        element("p", {}, described(history)),
        isNarrowed
          ? element("button", { click: () => preview(selection) }, `Undo ${counted(history.total, "lesson")}…`)
          : element("p.muted", {}, "Set a filter to undo many at once.")),
      element("div.card.flush", {},
        table("list.lessons", ["Time", "Label", "Taught by", "Source", "Weight", "Identity", "Action"], history.entries.map(row))),
      history.total > limit && showMore(panel, limit, () => show(limit + PAGE)),
    ];
  });
}

const described = ({ total, ham, spam, users }) =>
  `${counted(total, "lesson")}: ${number(ham)} ham and ${number(spam)} spam${users ? `, involving ${counted(users, "user")}` : ""}`;

const essentials = (entry) => [
  moment(entry.time),
  [badge(entry.label), entry.state !== "active" && element("span.state.muted", {}, entry.state)],
  entry.user ? element("div.line", {}, foreign(entry.user)) : element("span.muted", {}, "The site"),
];

const row = (entry) => [
  ...essentials(entry),
  foreign(entry.source),
  entry.weight.toFixed(3),
  element("code", { title: entry.identity }, entry.identity.slice(0, 12)),
  element("button", { click: () => preview({ ids: entry.id }) }, "Undo…"),
];

async function preview(selection) {
  try {
    const history = await get("history", { ...selection, limit: PREVIEWED });
    if (!history.total) return finish("Those lessons are already gone.");
    // Lessons that arrive while the question is open were not shown, so they stay.
    if (!document.querySelector("dialog")) ask(history, { ...selection, up_to: history.entries[0].id, limit: 0 });
  } catch (failure) {
    panel.say(failure);
    panel.error.scrollIntoView({ block: "center" });
  }
}

function ask(history, selection) {
  const complaint = element("p.error", { role: "alert" });
  const cancel = element("button", { autofocus: "", click: () => dialog.close() }, "Cancel");
  const confirm = element("button.danger", { click: undo }, `Undo ${counted(history.total, "lesson")}`);
  const dialog = element("dialog.card", { "aria-labelledby": "question", close: () => dialog.remove() },
    element("h2", { id: "question" }, `Undo ${counted(history.total, "lesson")}?`),
    element("p.muted", {}, described(history)),
    table("figures.preview", ["Time", "Label", "Taught by"], history.entries.map(essentials)),
    history.total > PREVIEWED && element("p.muted", {}, `And ${number(history.total - PREVIEWED)} more.`),
    element("p", {}, "Undoing erases a lesson for good. If it changed a message’s label, the earlier label comes back."),
    complaint,
    element("div.choices", {}, cancel, confirm));

  async function undo() {
    confirm.disabled = cancel.disabled = true;
    try {
      const undone = await post("undo", selection);
      dialog.close();
      await finish(`Undid ${described(undone)}.`);
    } catch (failure) {
      // The undo may have gone through unanswered, and "the latest N" would then mean others. Hence no retry here.
      complaint.textContent = `${visible(failure.message)} Refresh the list to see what is left.`;
      cancel.disabled = false;
      cancel.focus();
    }
  }
  document.body.append(dialog);
  dialog.showModal();
}

async function finish(text) {
  await show();
  notice.textContent = text;
  notice.focus();
}

onChange(panel.form, () => show());
