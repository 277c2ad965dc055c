// What every view shares: the result area with its loading and error states, and the fields for searching.

import { element, visible } from "./dom.js";

const FOCUSABLE = "a, button, select, summary, input";

export class Panel {
  #latest = 0;

  constructor(view) {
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
    if (!this.result.hasChildNodes()) this.result.append(element("p.loading.muted", {}, "Loading…"));
    this.result.ariaBusy = this.result.inert = !quietly;
    const { nodes, failure } = await this.#checked(build).then((nodes) => ({ nodes }), (failure) => ({ failure }));
    if (turn !== this.#latest) return;
    this.result.ariaBusy = this.result.inert = false;
    this.say(failure);
    const all = (selector) => [...this.result.querySelectorAll(selector)];
    const [focused, unfolded] = [all(FOCUSABLE).indexOf(document.activeElement), all("details").map(({ open }) => open)];
    // What was shown before a failure no longer answers the question asked.
    this.result.replaceChildren(...(nodes ?? []).filter(Boolean));
    if (!quietly) return;
    all("details").forEach((details, index) => (details.open = unfolded[index]));
    all(FOCUSABLE)[focused]?.focus({ preventScroll: true });
  }

  /** A half-filled time reads as none, and would look like a filter without being one. */
  async #checked(build) {
    const field = this.form?.querySelector("[data-address]:invalid");
    if (field) throw new Error(`${field.labels[0].firstChild.textContent.trim()}: ${field.validationMessage}`);
    return build();
  }

  /** Drop what is shown, and any answer that is still on its way. */
  clear() {
    this.#latest++;
    this.result.ariaBusy = this.result.inert = false;
    this.result.replaceChildren();
    this.say(null);
  }

  say(failure) {
    const text = failure ? visible(failure.message) : "";
    if (this.error.textContent !== text) this.error.textContent = text;
  }
}

/** A button for a list that has more rows. The first new row then takes the focus. */
export function showMore(panel, shown, reload) {
  async function click() {
    await reload();
    panel.result.querySelectorAll("table.list tbody tr")[shown]?.querySelector("a, button")?.focus();
  }
  return element("button.more", { click }, "Show more");
}
