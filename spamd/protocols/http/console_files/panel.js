// What every view shares: the result area with its loading and error states, and the fields for searching.

import { Outage, ping } from "./api.js";
import { element, update, visible } from "./dom.js";

const FOCUSABLE = "a, button, select, summary, input";
const PULSE_MILLISECONDS = 10_000; // Longer than a ping or a status waits, so that each ends before the next begins.

export class Panel {
  #latest = 0;
  #build = null;
  #isOut = false;
  recheck = null; // A view with buttons may set this, to redraw only when what it shows is no longer true.

  /** A `live` panel holds figures and no buttons, and redraws itself. */
  constructor(view, { live = false } = {}) {
    this.isLive = live;
    setInterval(() => this.#pulse(), PULSE_MILLISECONDS);
    this.section = document.querySelector(`[data-view=${view}]`);
    this.form = this.section.querySelector("form");
    for (const slot of this.section.querySelectorAll("slot")) {
      const fields = document.getElementById(slot.name).content.cloneNode(true);
      Object.assign(fields.querySelector("input"), slot.dataset);
      slot.replaceWith(fields);
    }
    this.error = element("p.error", { role: "alert" });
    this.notice = element("p.notice", { role: "status", tabindex: -1 });
    this.result = element("div.result");
    this.section.append(this.error, this.notice, this.result);
  }

  /**
   * Show the nodes that `build` resolves to, unless a later load has begun meanwhile.
   * A quiet load brings up to date what is being read, so it keeps the focus and what is unfolded.
   */
  async load(build, { quietly = false } = {}) {
    const turn = ++this.#latest;
    this.#build = build;
    if (!this.result.hasChildNodes()) this.result.append(element("p.loading.muted", {}, "Loading…"));
    this.result.ariaBusy = this.result.inert = !quietly;
    const { nodes, failure } = await this.#checked(build).then((nodes) => ({ nodes }), (failure) => ({ failure }));
    if (turn !== this.#latest) return;
    this.result.ariaBusy = this.result.inert = false;
    this.say(failure);
    const all = (selector) => [...this.result.querySelectorAll(selector)];
    const [focused, unfolded] = [all(FOCUSABLE).indexOf(document.activeElement), all("details").map(({ open }) => open)];
    // What was shown before a failure no longer answers the question asked.
    const fresh = this.result.cloneNode();
    fresh.append(...(nodes ?? []).filter(Boolean));
    if (quietly) fresh.querySelectorAll("details").forEach((details, index) => (details.open = unfolded[index]));
    if (this.isLive && fresh.children.length === this.result.children.length) update(this.result, fresh);
    else this.result.replaceChildren(...fresh.children);
    if (quietly) all(FOCUSABLE)[focused]?.focus({ preventScroll: true });
  }

  /** Notice an outage, and its end. Rows stay, since none may move from under a click that teaches. */
  async #pulse() {
    if (this.section.hidden || document.hidden || !this.#build) return;
    if (this.isLive) return this.load(this.#build, { quietly: true });
    const failure = await ping().then(() => this.recheck?.()).then(() => null, (outage) => outage);
    if (!failure && this.#isOut && this.#build && !this.result.querySelector("button")) return this.load(this.#build);
    if (failure || this.#isOut) this.say(failure);
  }

  /** A bad number reads as none, and would look like a filter without being one. */
  async #checked(build) {
    const field = this.form?.querySelector("[data-address]:invalid");
    if (field) throw new Error(`${field.labels[0].firstChild.textContent.trim()}: ${field.validationMessage}`);
    return build();
  }

  /** Drop what is shown, and any answer that is still on its way. */
  clear() {
    this.#latest++;
    this.#build = null;
    this.result.ariaBusy = this.result.inert = false;
    this.result.replaceChildren();
    this.say(null);
  }

  say(failure) {
    this.#isOut = failure instanceof Outage;
    const text = failure ? visible(failure.message) : "";
    if (this.error.textContent !== text) this.error.textContent = text;
  }
}

/** A button for a list that has more rows. The first new row then takes the focus. */
export function showMore(panel, reload) {
  const rows = () => [...panel.result.querySelectorAll("table.list tbody tr")];
  const key = (row) => row.querySelector("a")?.hash ?? row.textContent;
  async function click() {
    const last = key(rows().at(-1)); // Not its number, since new rows may have come in above.
    await reload();
    rows().find((row) => key(row) === last)?.nextElementSibling?.querySelector("a, button")?.focus();
  }
  return element("button.more", { click }, "Show more");
}
