// Why one recorded verdict was given (#message?id=), or what one lesson is (#message?lesson=).

import { link } from "./address.js";
import { get, post } from "./api.js";
import { badge, capital, card, element, facts, foreign, moment, table, visible } from "./dom.js";
import { Panel } from "./panel.js";
import { summary } from "./summary.js";
import { recordTeacher, scored } from "./verdicts.js";

const panel = new Panel("message");

export function show(state) {
  panel.clear();
  return state.lesson ? panel.load(() => lesson(state.lesson)) : verdict(state, {});
}

function verdict({ id, user }, memory, options) {
  return panel.load(async () => {
    const found = await get("recent/explain", { id, user });
    const redraw = () => verdict({ id, user }, memory, { quietly: true });
    const buttons = recordTeacher(found, memory, redraw);
    const others = Object.entries(found.others).map(([name, said]) => [name, capital(said)]);
    return [
      summary({ ...found, ...found.explained }, buttons),
      element("div.explained", {},
        card("The message", "Its body is not kept", facts([
          ["Scanned", `${moment(found.time)}, by ${found.interface}`],
          ["Envelope sender", found.envelope_sender && foreign(found.envelope_sender)],
          ["Recipients", found.recipients.length > 0 && foreign(found.recipients.join(", "))],
          ["Message-ID", found.message_id && foreign(found.message_id)],
          ["Queue id", found.queue_id && foreign(found.queue_id)],
          ...others,
        ])),
        card("For each user", "", element("div", {}, byUser(found), releaser(found, memory, redraw)))),
    ];
  }, options);
}

/** Offered if the message may be in Junk or held. The outcome stays in `memory`, since the page is drawn again. */
function releaser({ id, users, for_user, action, explained, others }, memory, redraw) {
  if (action === "reject" || ![explained.verdict, ...Object.values(others)].includes("spam")) return null;
  const status = element("p.outcome", { role: "status" }, memory.released);
  async function click() {
    button.disabled = true;
    status.replaceChildren("Releasing…");
    memory.released = await post("recent/release", { id, user: for_user })
      .then(({ text }) => visible(text), ({ message }) => element("span.failed", {}, visible(message)));
    status.replaceChildren(memory.released);
    button.disabled = false;
    redraw();
  }
  const whose = for_user ? [" to ", foreign(for_user)] : users.length > 1 && ` to all ${users.length} users`;
  const button = element("button", { click }, "Release", whose);
  return element("div.release", {}, button, status);
}

function byUser(found) {
  const name = (user) =>
    Object.hasOwn(found.mailboxes, user) ? element("a", { href: link("message", { id: found.id, user }) }, foreign(user)) : foreign(user);
  return table("figures.users", ["User", "It got", "The next copy gets"],
    Object.entries(found.next_copy).map(([user, next]) => [
      user ? name(user) : "The site",
      user || !found.users.length ? scored(Object.hasOwn(found.mailboxes, user) ? found.mailboxes[user] : found) : "",
      scored(next),
    ]));
}

async function lesson(id) {
  const found = await get("history/explain", { id });
  const { subject, sender, label, user, source, time, message_id, identity } = found.lesson;
  const links = element("ul", {},
    found.recorded && element("li", {}, element("a", { href: link("message", { id: found.recorded, user }) }, "The verdict that it got")),
    element("li", {}, element("a", { href: link("history", { ids: id }) }, "Undo it in History")));
  return [
    summary({ ...found, subject, sender }, links, "today"),
    card("The lesson", "", facts([
      ["Label", badge(label)],
      ["Taught by", user ? foreign(user) : "The site"],
      ["Taught", [`${moment(time)}, by `, foreign(source)]],
      ["Message-ID", message_id && foreign(message_id)],
      ["Identity, as in the log", element("code", {}, identity)],
    ])),
  ];
}
