import { link } from "./address.js";
import { post, settings } from "./api.js";
import { capital, card, element, foreign, number, signed, table, visible } from "./dom.js";
import { Panel } from "./panel.js";
import { summary } from "./summary.js";
import { teacher } from "./teach.js";

const SOURCES = { title: "Subject and sender", personal: "The user’s own lessons", sender: "Who sent it", prior: "Starting point" };
const SHADES = 3;
const FAINTEST = 0.002; // Log-odds. Without a floor, a message that says nothing would be shaded as if it did.
const panel = new Panel("explain");
const { message, user, file, choose } = panel.form.elements;
let chosen = null; // A file goes as its own bytes, which the text box would recode.
let shownFor = "";
const rechecks = new WeakMap(); // By the buttons of each explanation, since an overtaken one is never shown.
panel.recheck = () => rechecks.get(panel.result.querySelector(".teach"))?.();

export function show(state) {
  if (state.user !== shownFor) panel.clear();
  else if (panel.result.hasChildNodes()) explain(); // Lessons may have been taught or undone meanwhile.
}

export function open(picked, ...more) {
  if (more.length) return panel.load(() => Promise.reject(new Error("Drop one message at a time.")));
  chosen = picked;
  message.value = "";
  message.required = false;
  const what = picked instanceof File ? `the file ${visible(picked.name)}` : "what you pasted, which is too long to show here";
  message.placeholder = `Explaining ${what}. Paste a message to replace it.`;
  return explain();
}

function explain() {
  const [given, name] = [chosen ?? new Blob([message.value]), (shownFor = user.value.trim())];
  const pasted = given instanceof File ? "" : 1;
  history.replaceState(null, "", link("explain", { user: name }));
  return panel.load(async () => {
    const { max_message_bytes: most } = await settings();
    if (given.size > most) throw new Error(`The message is larger than max_message_bytes (${number(most)}).`);
    return explanation(await post("unpack", { pasted }, given), name, {});
  });
}

async function explanation(body, name, memory, result) {
  result ??= await post("explain", { user: name }, body);
  async function learn(label, whom) {
    const { outcome, personal } = await post(`learn/${label}`, { user: whom, source: "console" }, body);
    result = await post("explain", { user: name }, body);
    return { outcome, personal, nextCopy: { [name]: result } };
  }
  // Unless another message has taken its place meanwhile.
  const taught = () => buttons.isConnected && panel.load(() => explanation(body, name, memory, result), { quietly: true });
  const buttons = teacher({ subject: result.subject, users: name ? [name] : [], learn, memory, taught });
  // Lessons may be taught or undone elsewhere. A press of our own redraws by itself.
  async function recheck() {
    const { turn, whom } = memory;
    await turn;
    const now = await post("explain", { user: name }, body);
    if (!buttons.isConnected || turn !== memory.turn || (now.score === result.score && now.rule === result.rule)) return;
    await panel.load(() => explanation(body, name, now.rule === result.rule ? memory : { whom }, now), { quietly: true });
  }
  rechecks.set(buttons, recheck);
  return [
    summary(result, buttons),
    element("div.explained", {},
      element("div", {},
        card("Text as spamd read it", key(), passages(result.passages)),
        card("Points", "", shares(result.shares))),
      card("Strongest clues", "Points", clues(result.clues))),
  ];
}

const leaning = (weight) => (weight > 0 ? "spammy" : "hammy");
const key = () => ["hammy", "spammy"].map((kind) => element(`mark.key.${kind}.shade-2`, {}, capital(kind)));

function passages(pieces) {
  if (!pieces.some(([text]) => text.trim())) return element("p.muted", {}, "This message shows no text.");
  const strengths = pieces.map(([, weight]) => Math.abs(weight)).sort((a, b) => a - b);
  // Not the very strongest, or one outlier would leave the rest pale.
  const full = Math.max(strengths[Math.floor(strengths.length * 0.9)], FAINTEST * SHADES);
  const runs = [];
  for (const [text, weight] of pieces) {
    const shade = Math.sign(weight) * Math.min(SHADES, Math.round((SHADES * Math.abs(weight)) / full));
    if (runs.at(-1)?.shade !== shade) runs.push({ shade, text: "" });
    runs.at(-1).text += visible(text);
  }
  const marked = ({ shade, text }) => {
    return shade ? element(`mark.${leaning(shade)}.shade-${Math.abs(shade)}`, { title: leaning(shade) }, text) : text;
  };
  return element("div.passages", {}, runs.map(marked));
}

function shares(points) {
  const rows = Object.entries(points).filter(([, value]) => value).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  if (!rows.length) return element("p.muted", {}, "No points either way.");
  const named = (name) => SOURCES[name] ?? capital(name.replaceAll("_", " "));
  return table("figures", ["From", "Points"], rows.map(([name, value]) => [named(name), signed(value, 2)]));
}

function clues(found) {
  if (!found.length) return element("p.muted", {}, "The model knows nothing in this message.");
  return table("figures.clues", ["Clue", "In", "Points"], found.map(({ field, text, weight, points }) =>
    [element(`mark.${leaning(weight)}.shade-1`, {}, foreign(text)), field, signed(points, 2)]));
}

panel.form.addEventListener("submit", (event) => {
  event.preventDefault();
  explain();
});
// The buttons teach what was explained, so they go as soon as the form says something else.
for (const field of [message, user]) field.addEventListener("input", () => panel.clear());
const invitation = message.placeholder;
message.addEventListener("input", () => {
  chosen = null;
  Object.assign(message, { required: true, placeholder: invitation });
});
choose.addEventListener("click", () => file.click());
file.addEventListener("change", () => {
  if (file.files.length) open(file.files[0]);
  file.value = "";
});
