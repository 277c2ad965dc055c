// A verdict and its reasons, which lead every explanation.

import { badge, element, foreign, from, signed } from "./dom.js";

export function summary({ verdict, score, subject, sender, sender_address, reasons }, actions, when = "") {
  return element("section.card.summary", {},
    element("div", { role: "status" },
      element("div", {}, badge(verdict), element("span.score", {}, `${signed(score, 1)} points ${when}`)),
      element("div.subject", {}, subject ? foreign(subject) : "No subject"),
      from(sender, sender_address)),
    actions,
    element("ul.reasons", { "aria-label": "Reasons" }, reasons.map((reason) => element("li", {}, foreign(reason)))));
}
