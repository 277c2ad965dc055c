// Signing in, and moving between the views.

import { session } from "./api.js";
import * as explain from "./explain.js";
import * as history from "./history.js";
import * as overview from "./overview.js";
import * as recent from "./recent.js";

const VIEWS = new Map(Object.entries({ overview, recent, explain, history }));
const REFUSED = "spamd-refused";
const signIn = document.querySelector("#sign-in");
const signOut = document.querySelector("#sign-out");
const complaint = signIn.querySelector(".error");

function route({ moveFocus }) {
  const isOpen = session.isOpen();
  signIn.hidden = isOpen;
  signOut.hidden = document.querySelector("nav").hidden = !isOpen;
  if (!isOpen) return signIn.elements.token.focus();

  const name = VIEWS.has(location.hash.slice(1)) ? location.hash.slice(1) : "overview";
  for (const section of document.querySelectorAll("[data-view]")) section.hidden = section.dataset.view !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  const heading = document.querySelector(`[data-view=${name}] h1`);
  document.title = `${heading.textContent} · spamd`;
  if (moveFocus) heading.focus();
  VIEWS.get(name).show();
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
      location.hash = "explain";
      explain.open(event.dataTransfer.files[0]);
    }
  });
}

complaint.textContent = sessionStorage.getItem(REFUSED);
sessionStorage.removeItem(REFUSED);
route({ moveFocus: false });
