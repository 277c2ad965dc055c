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
  form.addEventListener("click", ({ target }) => {
    if (!target.dataset.daysAgo) return;
    const day = new Date();
    day.setDate(day.getDate() - target.dataset.daysAgo);
    form.elements.since.value = form.elements.until.value = day.toLocaleDateString("sv"); // As YYYY-MM-DD.
    form.requestSubmit();
  });
  addEventListener("hashchange", () => {
    clearTimeout(timer);
    typedIn = null;
  });
}

/** The filters that are set, in words. */
export const filters = (form) =>
  fields(form).filter((field) => field.value.trim() && !field.labels[0].hidden)
    .map((field) => [field.labels[0].firstChild.textContent.trim(), field.selectedOptions?.[0].text ?? field.value]);

/** The first and the last Unix time of the day or the minute that a text names. */
function period(name, text) {
  const [, year, month, day, hour, minute] = text.match(/^(\d{4})-(\d\d?)-(\d\d?)(?:[ T]+(\d\d?):([0-5]\d))?$/) ?? [];
  const first = new Date(year, month - 1, day, hour ?? 0, minute ?? 0);
  if (first.getMonth() !== month - 1 || first.getDate() !== Number(day)) {
    throw new Error(`${name}: write a date such as 2025-01-31, or a date and time such as 2025-01-31 14:30.`);
  }
  const next = hour ? first.getTime() + 60_000 : new Date(year, month - 1, Number(day) + 1).getTime();
  return [first / 1000, next / 1000 - 1e-6];
}

export const span = ({ since, until }) =>
  ({ since: since && period("Since", since)[0], until: until && period("Until", until)[1] });
