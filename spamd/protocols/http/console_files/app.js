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
const nav = document.querySelector("nav");
const signIn = document.querySelector("#sign-in");
const signOut = document.querySelector("#sign-out");
const complaint = signIn.querySelector(".error");

function route({ moveFocus }) {
  const isOpen = session.isOpen();
  signIn.hidden = isOpen;
  signOut.hidden = nav.hidden = !isOpen;
  if (!isOpen) return signIn.elements.token.focus();

  document.querySelector("dialog")?.close();
  const { view, state } = current();
  const section = sections.find(({ dataset }) => dataset.view === view) ?? sections[0];
  for (const each of sections) each.hidden = each !== section;
  for (const each of nav.children) each.ariaCurrent = each.hash === link(section.dataset.view) ? "page" : null;
  const [heading, form] = [section.querySelector("h1"), section.querySelector("form")];
  document.title = `${heading.textContent} · spamd`;
  if (moveFocus) heading.focus();
  VIEWS.get(section.dataset.view).show(form ? fill(form, state) : state);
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
addEventListener("hashchange", () => route({ moveFocus: true }));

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
