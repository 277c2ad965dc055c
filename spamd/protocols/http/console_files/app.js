// Signing in, and moving between the views.
//
// A view is a <section data-view="NAME"> in index.html, and NAME.js, which exports `show(state)`. With `data-nav`, it
// gets a link at the top. Its form's fields that are marked `data-address` are its state: see address.js.

import { current, fill, link } from "./address.js";
import { session } from "./api.js";
import { element } from "./dom.js";

const sections = [...document.querySelectorAll("[data-view]")];
const VIEWS = new Map(await Promise.all(sections.map(async ({ dataset }) => [dataset.view, await import(`./${dataset.view}.js`)])));
const REFUSED = "spamd-refused";
const LONGEST_PASTE = 100_000;
const nav = document.querySelector("nav");
const signIn = document.querySelector("#sign-in");
const signOut = document.querySelector("#sign-out");
const complaint = signIn.querySelector(".error");
const places = new Map(); // By a list's address: the link that was followed from it, and how far it was scrolled.
let shown = null;

function route({ moveFocus, from }) {
  const isOpen = session.isOpen();
  signIn.hidden = isOpen;
  signOut.hidden = nav.hidden = !isOpen;
  if (!isOpen) return signIn.elements.token.focus();

  document.querySelector("dialog")?.close();
  const { view, state } = current();
  const section = sections.find(({ dataset }) => dataset.view === view) ?? sections[0];
  const opened = [...(shown?.querySelectorAll("a.subject") ?? [])].find(({ hash }) => hash === location.hash);
  if (opened) places.set(from, { opened, top: scrollY });
  const place = shown?.dataset.view === "message" && places.get(location.href);
  shown = section;
  for (const each of sections) each.hidden = each !== section;
  for (const each of nav.children) each.ariaCurrent = each.hash === link(section.dataset.view) ? "page" : null;
  const [heading, form] = [section.querySelector("h1"), section.querySelector("form")];
  document.title = `${heading.textContent} · spamd`;
  if (place?.opened?.isConnected) return resume(place);
  if (moveFocus) heading.focus();
  VIEWS.get(section.dataset.view).show(form ? fill(form, state) : state);
}

// Back from a message, its list is as it was left, so the next key acts on the same row.
function resume({ opened, top }) {
  scrollTo({ top });
  opened.focus({ preventScroll: true });
  opened.dispatchEvent(new Event("returned"));
}

// A fresh page holds no mail from before.
function leave() {
  session.close();
  for (const form of document.forms) form.reset();
  location.reload();
}

signIn.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await session.open(signIn.elements.token.value.trim());
    signIn.reset();
    route({ moveFocus: true });
  } catch (failure) {
    complaint.textContent = failure.message;
    signIn.elements.token.select();
  }
});
signOut.addEventListener("click", leave);
session.onRefused = () => {
  sessionStorage.setItem(REFUSED, "The token has changed. Sign in again.");
  leave();
};
addEventListener("hashchange", ({ oldURL }) => route({ moveFocus: true, from: oldURL }));
nav.addEventListener("click", () => places.clear());
history.scrollRestoration = "manual";

// The second click of a double click would land on whatever the first one put in its place.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

// Laying out megabytes in a field would freeze the tab.
addEventListener("paste", (event) => {
  const text = event.clipboardData.getData("text");
  if (text.length <= LONGEST_PASTE) return;
  event.preventDefault();
  if (event.target.name === "message") VIEWS.get("explain").open(new Blob([text]));
  else (shown ?? signIn).querySelector(".error").textContent = "That is too much to paste here.";
});

// Left alone, the browser would open a dropped message itself.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (name === "drop" && session.isOpen()) {
      if (current().view !== "explain") history.pushState(null, "", link("explain"));
      route({ moveFocus: true });
      VIEWS.get("explain").open(...event.dataTransfer.files);
    }
  });
}

nav.append(...sections.filter(({ dataset }) => dataset.nav).map(({ dataset }) => element("a", { href: link(dataset.view) }, dataset.nav)));
complaint.textContent = sessionStorage.getItem(REFUSED);
sessionStorage.removeItem(REFUSED);
route({ moveFocus: false });
