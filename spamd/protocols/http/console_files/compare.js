import { follow, span } from "./address.js";
import { get } from "./api.js";
import { card, element, empty, note, number, table } from "./dom.js";
import { Panel, showMore } from "./panel.js";
import { coverage, keyHelp, verdictList } from "./verdicts.js";

const PAGE = 50;
const OUTCOMES = { spam: "Spam", left_in_junk: "Left in Junk", ham: "Good mail", undecided: "Undecided" };
const panel = new Panel("compare");

export function show(state, limit = PAGE) {
  return panel.load(async () => {
    const found = await get("compare", { filter: state.filter, outcome: state.outcome, ...span(state), limit: limit + 1 });
    if (!found.enabled) return [empty("Recent verdicts are switched off", "Set recent_verdicts to true and reload spamd.")];
    const [headline, ...notes] = found.summary;
    if (!found.messages) return [coverage(found), empty(headline, notes.join(" "))];
    const counts = (name, by) => [name, ...Object.keys(OUTCOMES).map((outcome) => number(by[outcome]))];
    const dispute = ({ verdict, outcome }) => element("div", {},
      note(`${found.filter}: ${verdict === "spam" ? "ham" : "spam"}`), note(element("strong", {}, OUTCOMES[outcome])));
    return [
      card(headline, "", element("p.muted", {}, notes.join(" ")),
        found.messages > found.agreed && table("figures.outcomes", ["Called spam only by", ...Object.values(OUTCOMES)],
          [counts("spamd", found.only_spamd), counts(found.filter, found.only_other)])),
      element("div.heading", {}, coverage(found), found.verdicts.length > 0 && keyHelp()),
      found.verdicts.length > 0 && verdictList(found.verdicts.slice(0, limit), dispute),
      found.verdicts.length > limit && showMore(panel, limit, () => show(state, limit + PAGE)),
    ];
  });
}

follow(panel.form, show);
