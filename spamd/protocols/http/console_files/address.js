// All that a view shows is in the address, as #VIEW?FIELD=VALUE, so Reload, Back and a link bring it back.

export const link = (view, state = {}) => {
  const query = new URLSearchParams(Object.entries(state).filter(([, value]) => value)).toString();
  return query ? `#${view}?${query}` : `#${view}`;
};

export function current() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { view, state: Object.fromEntries(new URLSearchParams(query)) };
}

const fields = (form) => [...form.querySelectorAll("[data-address]")];
const stateOf = (form) =>
  Object.fromEntries(fields(form).filter((field) => field.type !== "radio" || field.checked)
    .map((field) => [field.name, field.value.trim()]));

/** Set the form's `data-address` fields from the address. Return what they then hold, so no filter is applied unseen. */
export function fill(form, state) {
  for (const field of fields(form)) {
    if (field.type === "radio") field.checked = field.value === state[field.name];
    else field.value = state[field.name] ?? "";
    if (field.selectedIndex === -1) field.selectedIndex = 0;
  }
  return stateOf(form);
}

/** When the form is sent, or soon after the last change to it, put it in the address and call `show` with it. */
export function follow(form, show) {
  const { view } = form.closest("[data-view]").dataset;
  let timer, typedIn;
  function apply({ target }) {
    const state = stateOf(form);
    // Back goes to the search before, not to each letter of this one.
    const isSameStep = target === typedIn || link(view, state) === location.hash;
    history[isSameStep ? "replaceState" : "pushState"](null, "", link(view, state));
    typedIn = target.matches("input:not([type=radio])") ? target : null;
    show(state);
  }
  for (const [event, delay] of [["submit", 0], ["input", 250]]) {
    form.addEventListener(event, (happening) => {
      happening.preventDefault();
      clearTimeout(timer);
      timer = setTimeout(apply, delay, happening);
    });
  }
  addEventListener("hashchange", () => {
    clearTimeout(timer);
    typedIn = null;
  });
}

/** The Since and Until fields as Unix times. Until takes in the whole of its minute. */
export function span({ since, until }) {
  const seconds = (text) => new Date(text).getTime() / 1000;
  return { since: since ? seconds(since) : "", until: until ? seconds(until) + 60 : "" };
}
