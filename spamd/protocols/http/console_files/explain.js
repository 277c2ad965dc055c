import { post, settings } from "./api.js";
import { badge, capital, card, element, foreign, number, signed, table, visible } from "./dom.js";
import { Panel } from "./panel.js";
import { realUsers, teacher } from "./teach.js";

const RULES = {
  NOT_READY: "The model is not ready, so it gives no points yet. The shading shows how it leans so far.",
  REPORTED_HAM: "This very message was reported as ham, which outweighs its words.",
  REPORTED_SPAM: "This very message was reported as spam, which outweighs its words.",
  GTUBE: "It holds the GTUBE test string, which is always spam.",
  ALLOWED: "Its sender is on an allow list.",
  DENIED: "Its sender is on a deny list.",
};
const SOURCES = { title: "Subject and sender", personal: "The user’s own lessons" };
const SHADES = 3;
const FAINTEST = 0.002; // Log-odds. Without a floor, a message that says nothing would be shaded as if it did.
const panel = new Panel("explain");
const { message, user, file, choose } = panel.form.elements;
let chosen = null; // A file goes as its own bytes, which the text box would recode.

export function show() {} // There is nothing to load until a message is given.

export function open(picked) {
  chosen = picked;
  message.value = "";
  message.required = false;
  message.placeholder = `Explaining the file ${visible(picked.name)}. Paste a message to replace it.`;
  explain();
}

function explain() {
  const [body, name] = [chosen ?? new Blob([message.value]), user.value.trim()];
  return panel.load(async () => {
    const status = await settings();
    if (!body.size) throw new Error("The message is empty.");
    if (body.size > status.max_message_bytes) {
      throw new Error(`The message is larger than max_message_bytes (${number(status.max_message_bytes)}).`);
    }
    const result = await post("explain", { user: name }, body);
    const learn = (label, whom) => post(`learn/${label}`, { user: whom }, body);
    return [
      summary(result, teacher(result.subject, realUsers([name], status), learn)),
      element("div.explained", {},
        element("div", {},
          card("Text as spamd read it", key(), passages(result.passages)),
          card("Points", "", shares(result.shares))),
        card("Strongest clues", "Points", clues(result.clues))),
    ];
  });
}

function summary({ verdict, score, rule, subject, sender }, buttons) {
  return element("section.card.summary", {},
    element("div", { role: "status" },
      element("div", {}, badge(verdict), element("span.score", {}, `${signed(score, 1)} points`)),
      element("div.subject", {}, subject ? foreign(subject) : "No subject"),
      element("div.line.muted", {}, sender ? foreign(sender) : "No sender"),
      RULES[rule] && element("p", {}, RULES[rule])),
    buttons);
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
