// The Ham and Spam buttons, with the choice of whom they teach.

import { capital, element, foreign, visible } from "./dom.js";

const OUTCOMES = { learned: "Learned as", relabelled: "Relabelled as", duplicate: "Already known as" };
const LESSONS_SHOWN = 3;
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
 * `lessons` are those that it has had already.
 */
export function teacher({ subject, users, lessons = [], learn, memory, taught = () => {} }) {
  const whom = element("select", { "aria-label": "Whom to teach", change: () => (memory.whom = whom.value) },
    users.map((user) => element("option", { value: user }, visible(user))),
    element("option", { value: "" }, "The site"));
  whom.value = memory.whom ?? (users.length === 1 ? users[0] : "");
  const status = element("p.outcome", { role: "status" }, memory.last ? told(memory.last) : earlier(lessons));
  const buttons = ["ham", "spam"].map((label) =>
    element(`button.${label}`, { "data-key": label[0], click: () => press(label, whom.value) }, capital(label)));
  const mark = (label) => buttons.forEach((button) => (button.ariaPressed = button.classList.contains(label)));
  mark((memory.last ?? lessons.find(({ kind }) => kind !== "observation"))?.label);

  // Presses wait their turn, so the last one stands even if spamd is slow to answer the first.
  function press(label, user) {
    status.replaceChildren("Teaching…");
    const turn = (memory.turn = Promise.resolve(memory.turn).then(async () => {
      try {
        memory.last = { label, user, ...(await learn(label, user)) };
        if (turn !== memory.turn) return;
        status.replaceChildren(...told(memory.last));
        mark(label);
        taught();
      } catch (failure) {
        status.replaceChildren(element("span.failed", {}, visible(failure.message)));
      }
    }));
  }

  return element("div.teach", { role: "group", "aria-label": `Teach: ${visible(subject)}` },
    element("div", {}, whom, buttons), status);
}

const earlier = (lessons) =>
  lessons.slice(0, LESSONS_SHOWN).map(({ kind, label, user }) =>
    element("span.earlier", {}, `${kind === "observation" ? "Seen" : "Taught"} as ${label} for `, whose(user)));
