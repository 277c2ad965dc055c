// The Ham and Spam buttons, with the choice of whom they teach.

import { capital, element, foreign, visible } from "./dom.js";

const OUTCOMES = { learned: "Learned as", relabelled: "Relabelled as", duplicate: "Already known as" };
const whose = (user) => (user ? foreign(user) : "the site");

/** What to say after teaching. A lesson for the site does not overrule a user's own, so their next copy may differ. */
function told({ outcome, personal, label, user, nextCopy }) {
  const isWrong = ([name, { verdict }]) => (!user || name === user) && (verdict === "spam") !== (label === "spam");
  const [name, next] = Object.entries(nextCopy).findLast(isWrong) ?? [];
  const rule = next?.rule.toLowerCase().replaceAll("_", " ");
  return [
    `${OUTCOMES[outcome]} ${label} for `, whose(user),
    personal ? " alone, since one user can move the site only so far" : "",
    next ? element("span.failed", {}, ". But the next copy for ", whose(name), ` is still ${next.verdict} (${rule}).`) : "",
  ];
}

/**
 * `learn(label, user)` performs the request, and gives its `outcome`, whether it is `personal`, and `nextCopy`,
 * the verdicts by user; "" is the site.
 * `memory` holds the choice and the last outcome, so pass the same object when the same message is drawn again.
 */
export function teacher({ subject, users, learn, memory, taught = () => {} }) {
  const whom = element("select", { "aria-label": "Whom to teach", change: () => (memory.whom = whom.value) },
    users.map((user) => element("option", { value: user }, visible(user))),
    element("option", { value: "" }, "The site"));
  whom.value = memory.whom ?? (users.length === 1 ? users[0] : "");
  const status = element("p.outcome", { role: "status" }, memory.last ? told(memory.last) : []);
  let isBusy = false; // Disabling the buttons would drop the keyboard's focus.

  async function teach(label) {
    if (isBusy) return;
    isBusy = true;
    const user = whom.value;
    status.replaceChildren("Teaching…");
    try {
      memory.last = { label, user, ...(await learn(label, user)) };
      status.replaceChildren(...told(memory.last));
      taught();
    } catch (failure) {
      status.replaceChildren(element("span.failed", {}, visible(failure.message)));
    }
    isBusy = false;
  }

  const buttons = ["ham", "spam"].map((label) =>
    element("button", { "data-key": label[0], click: () => teach(label) }, capital(label)));
  return element("div.teach", { role: "group", "aria-label": `Teach: ${visible(subject)}` },
    element("div", {}, whom, buttons), status);
}
