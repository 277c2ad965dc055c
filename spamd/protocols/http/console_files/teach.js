// The Ham and Spam buttons, with the choice of whom they teach.

import { capital, element, foreign, visible } from "./dom.js";

const OUTCOMES = { learned: "Learned as", relabelled: "Relabelled as", duplicate: "Already known as" };

/** `learn(label, user)` performs the request; an empty user is the site. */
export function teacher(subject, users, learn) {
  const whom = element("select", { "aria-label": "Whom to teach" },
    element("option", { value: "" }, "The site"),
    users.map((user) => element("option", { value: user }, visible(user))));
  const outcome = element("p.outcome", { role: "status" });
  let isBusy = false; // Disabling the buttons would drop the keyboard's focus.

  async function teach(label) {
    if (isBusy) return;
    isBusy = true;
    const user = whom.value;
    outcome.classList.remove("failed");
    outcome.replaceChildren("Teaching…");
    try {
      const reply = await learn(label, user);
      outcome.replaceChildren(`${OUTCOMES[reply.outcome]} ${label} for `, user ? foreign(user) : "the site");
    } catch (failure) {
      outcome.classList.add("failed");
      outcome.replaceChildren(visible(failure.message));
    }
    isBusy = false;
  }

  const buttons = ["ham", "spam"].map((label) => element("button", { click: () => teach(label) }, capital(label)));
  return element("div.teach", { role: "group", "aria-label": `Teach: ${visible(subject)}` },
    element("div", {}, whom, buttons), outcome);
}

/** The names that mean a user. The daemon takes a mail server's own login to mean the site. */
export const realUsers = (names, { service_logins }) =>
  names.filter((name) => name.trim() && !service_logins.includes(name.trim().toLowerCase()));
