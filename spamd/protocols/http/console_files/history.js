import { filters, follow, link, span } from "./address.js";
import { get, post } from "./api.js";
import { badge, counted, element, empty, facts, foreign, from, moment, note, number, opener, table, visible } from "./dom.js";
import { Panel, showMore } from "./panel.js";

const PAGE = 50;
const PREVIEWED = 5;
const panel = new Panel("history");
const { notice } = panel;
const { user, ids } = panel.form.elements;
const ticked = new Set();
let shown;

export function show(state, limit = PAGE) {
  shown = state;
  if (limit === PAGE) ticked.clear();
  notice.replaceChildren();
  user.parentElement.hidden = state.who !== "user";
  ids.parentElement.hidden = !state.ids;
  return panel.load(async () => {
    if (state.who === "user" && !state.user) return [empty("Which user?", "Type a login or an address.")];
    const selection = {
      user: state.who === "user" ? state.user : "",
      site: state.who === "site" ? 1 : "",
      search: state.search,
      label: state.label,
      kind: state.kind,
      ids: state.ids,
      ...span(state),
      last: state.last && Number(state.last),
    };
    const isNarrowed = Object.values(selection).some(Boolean);
    const stated = filters(panel.form);
    const history = await get("history", { ...selection, limit });
    if (!history.total && isNarrowed) return [empty("No lessons match", "Widen the filters to see more.")];
    if (!history.total) return [empty("No lessons yet", "Teach from Recent or Explain, or run spamd learn.")];
    // `preview` holds the undo to the lessons that this list counted, whatever arrives after it was drawn.
    const all = isNarrowed && { total: history.total, stated, selection: { ...selection, preview: history.preview } };
    return [...list(history, all), history.total > limit && showMore(panel, () => show(state, limit + PAGE))];
  });
}

/** The button above the list undoes the ticked rows, or else `all` that match. */
function list(history, all) {
  const action = element("div");
  const columns = ["Tick", "Time", "Label", "Message", "Taught by", "Action"];
  const rows = element("div.card.flush", { change }, table("list.lessons", columns, history.entries.map(row)));
  function change({ target }) {
    ticked[target.checked ? "add" : "delete"](target.value);
    offer();
  }
  function offer() {
    const [text, selection, stated] = ticked.size
      ? [counted(ticked.size, "ticked lesson"), { ids: [...ticked].join() }, [["Only", "The rows that you ticked"]]]
      : [all && counted(all.total, "lesson"), all.selection, all.stated];
    action.replaceChildren(selection
      ? element("button", { click: () => preview(selection, stated) }, `Undo ${text}…`)
      : element("p.muted", {}, "Tick rows or set a filter to undo many at once."));
  }
  offer();
  return [element("div.heading.actions", {}, element("p", {}, described(history)), action), rows];
}

const described = ({ total, ham, spam, users }) =>
  `${counted(total, "lesson")}: ${number(ham)} ham and ${number(spam)} spam${users ? `, involving ${counted(users, "user")}` : ""}`;
const teacherOf = ({ user }) => (user ? element("div.line", {}, foreign(user)) : element("div.muted", {}, "The site"));
// Lessons from 0.1.0 have no subject or sender.
const titleOf = ({ subject, sender, identity }) => subject || (sender ? "" : `Message ${identity.slice(0, 12)}`);

const row = (entry) => [
  element("input", { type: "checkbox", value: entry.id, checked: ticked.has(`${entry.id}`), "aria-label": `Tick: ${visible(titleOf(entry))}` }),
  moment(entry.time),
  [badge(entry.label), note([entry.state !== "active" && entry.state, entry.personal && "personal"].filter(Boolean).join(", "))],
  [
    element("div.title", {}, opener(link("message", { lesson: entry.id }), titleOf(entry))),
    entry.sender && from(entry.sender, "", element("span.spare", {}, foreign(entry.message_id))),
  ],
  [teacherOf(entry), note(foreign(entry.source), `, weight ${entry.weight.toFixed(3)}`)],
  element("button", { click: () => preview({ ids: entry.id }) }, "Undo…"),
];

async function preview(selection, stated = []) {
  try {
    const history = await get("history", { ...selection, limit: PREVIEWED });
    if (!history.total) return finish("Those lessons are already gone.");
    const isWanted = !panel.section.hidden && !document.querySelector("dialog");
    if (isWanted) ask(history, { ...selection, preview: history.preview, limit: 0 }, stated);
  } catch (failure) {
    panel.say(failure);
    panel.error.scrollIntoView({ block: "center" });
  }
}

function ask(history, selection, stated) {
  const complaint = element("p.error", { role: "alert" });
  const cancel = element("button", { autofocus: "", click: () => dialog.close() }, "Cancel");
  const confirm = element("button.danger", { click: undo }, `Undo ${counted(history.total, "lesson")}`);
  const brief = (entry) =>
    [[element("div.subject", {}, foreign(titleOf(entry))), note(moment(entry.time))], badge(entry.label), teacherOf(entry)];
  const dialog = element("dialog.card", { "aria-labelledby": "question", close: () => dialog.remove() },
    element("h2", { id: "question" }, `Undo ${counted(history.total, "lesson")}?`),
    element("p.muted", {}, described(history)),
    stated.length > 0 && facts(stated.map(([name, value]) => [name, foreign(value)])),
    table("figures.preview", ["Message", "Label", "Taught by"], history.entries.map(brief)),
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
      complaint.textContent = `${visible(failure.message)} Refresh the list to see what is left.`;
      cancel.disabled = false;
      cancel.focus();
    }
  }
  document.body.append(dialog);
  dialog.showModal();
}

async function finish(text) {
  await show(shown);
  notice.textContent = text;
  notice.focus();
}

follow(panel.form, show);
