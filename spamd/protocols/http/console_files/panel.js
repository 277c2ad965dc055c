// A view's result area, with its loading and error states.

import { element, visible } from "./dom.js";

export class Panel {
  #latest = 0;

  constructor(view) {
    this.section = document.querySelector(`[data-view=${view}]`);
    this.form = this.section.querySelector("form");
    this.result = this.section.querySelector(".result");
    this.error = this.section.querySelector(".error");
  }

  /** Show the nodes that `build` resolves to, unless a later load has begun meanwhile. */
  async load(build, { quietly = false } = {}) {
    const turn = ++this.#latest;
    if (!this.result.hasChildNodes()) this.result.append(element("p.loading.muted", {}, "Loading…"));
    this.result.ariaBusy = !quietly;
    const { nodes, failure } = await build().then((nodes) => ({ nodes }), (failure) => ({ failure }));
    if (turn !== this.#latest) return;
    this.result.ariaBusy = false;
    this.say(failure);
    // What was shown before a failure no longer answers the question asked.
    this.result.replaceChildren(...(nodes ?? []).filter(Boolean));
  }

  say(failure) {
    const text = failure ? visible(failure.message) : "";
    if (this.error.textContent !== text) this.error.textContent = text;
  }
}

/** Call `action` when the form is sent, or soon after the last change to it. */
export function onChange(form, action) {
  let timer;
  for (const [event, delay] of [["submit", 0], ["input", 250]]) {
    form.addEventListener(event, (happening) => {
      happening.preventDefault();
      clearTimeout(timer);
      timer = setTimeout(action, delay);
    });
  }
}

/** A button for a list that has more rows. The first new row then takes the focus. */
export function showMore(panel, shown, reload) {
  async function click() {
    await reload();
    panel.result.querySelectorAll("tbody tr")[shown]?.querySelector("select, button").focus();
  }
  return element("button.more", { click }, "Show more");
}
