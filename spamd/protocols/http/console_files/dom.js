// Building blocks for the views. A string only ever becomes a text node or an attribute's value.

export function element(spec, properties = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** Make a node like a fresh one, and leave alone what is alike, so that selected text stays selected. */
export function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  const [old, wanted] = [[...node.childNodes], [...fresh.childNodes]];
  if (old.length !== wanted.length || !node.cloneNode().isEqualNode(fresh.cloneNode())) node.replaceWith(fresh);
  else old.forEach((child, index) => update(child, wanted[index]));
}

// Control characters, and those that reorder text: with one, "exe.pdf" can pass for "fdp.exe".
const UNSEEN = /(?![\n\t])[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;
const codePoint = (character) => character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");

export const visible = (text) => text.replace(UNSEEN, (character) => `‹U+${codePoint(character)}›`);

/** Text that a sender or a user chose, isolated so that its direction cannot spill into ours. */
export const foreign = (text) => element("bdi", {}, visible(text));

export const capital = (word) => word[0].toUpperCase() + word.slice(1);
export const number = (value) => value.toLocaleString("en");
export const compact = (value) => value.toLocaleString("en", { notation: "compact" });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const signed = (value, digits) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(digits)}`;

export const DAY = { month: "short", day: "numeric" };
export const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
export const moment = (seconds, format = { ...DAY, ...CLOCK }) =>
  new Date(seconds * 1000).toLocaleString(undefined, format);

export const swatch = (kind) => element(`span.swatch.fill-${kind}`);
export const badge = (kind) => element(`span.badge.${kind}`, {}, capital(kind));
export const empty = (title, text) =>
  element("div.card.empty", {}, element("h2", {}, title), element("p.muted", {}, text));
export const note = (...parts) => element("div.line.muted", {}, ...parts);
/** A row's subject. A click anywhere in its cell follows it. */
export const opener = (href, subject) => element("a.subject", { href, title: visible(subject) }, subject ? foreign(subject) : "No subject");
/** The name may be cut short, but never the address, which is what gives a forgery away. */
export function from(sender, address = "", ...more) {
  const [, name, written] = sender.match(/^(.*)(<[^<]*>)$/s) ?? [];
  const parts = written ? [name, written] : address && address !== sender.toLowerCase() ? [sender, `<${address}>`] : ["", sender];
  return element("div.from.muted", {},
    parts[0] && element("span.clipped", { title: visible(parts[0]) }, foreign(parts[0])),
    element("span.address", {}, parts[1] ? foreign(parts[1]) : "No sender"), ...more);
}
/** Names and values. Those with no value are left out. */
export const facts = (rows) =>
  element("dl.facts", {}, rows.filter(([, value]) => value).map(([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, value))));
export const card = (title, aside, ...children) =>
  element("section.card", {},
    element("div.heading", {}, element("h2", {}, title), aside && element("p.muted", {}, aside)), ...children);

/** Each cell carries its column's name, which a narrow screen shows beside it. */
export function table(kind, columns, rows) {
  const cell = (content, index) => element("td", { "data-column": columns[index] }, content);
  return element(`table.${kind}`, {},
    element("thead", {}, element("tr", {}, columns.map((name) => element("th", { scope: "col" }, name)))),
    element("tbody", {}, rows.map((row) => element("tr", {}, row.map(cell)))));
}
