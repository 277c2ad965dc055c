import { follow, link, span } from "./address.js";
import { get } from "./api.js";
import { badge, card, element, empty, number, table } from "./dom.js";
import { Panel, showMore } from "./panel.js";
import { coverage, keyHelp, verdictCell, verdictList } from "./verdicts.js";

const PAGE = 50;
const OUTCOMES = { spam: "Spam", left_in_junk: "Left in Junk", ham: "Good mail", undecided: "Undecided" };
const panel = new Panel("compare");

export function show(state, limit = PAGE) {
  const ask = (which) => get("compare", { filter: state.filter, ...span(state), ...which });
  return panel.load(async () => {
    const found = await ask({ ...(state.outcome === "sample" ? { sample: 1 } : { outcome: state.outcome }), limit: limit + 1 });
    if (!found.enabled) return [empty("Recent verdicts are switched off", "Set recent_verdicts to true and reload spamd.")];
    if (!found.messages) return [coverage(found), empty(found.summary[0], found.summary.slice(1).join(" "))];
    const top = element("div", {}, figures(found, state));
    const outcomes = new Map(found.verdicts.map(({ id, outcome }) => [id, element("strong", {}, OUTCOMES[outcome])]));
    const columns = {
      spamd: verdictCell,
      [found.filter]: ({ verdict }) => badge(verdict === "spam" ? "ham" : "spam"),
      "Turned out": ({ id }) => outcomes.get(id),
    };
    let latest;
    async function taught({ id }) {
      const turn = (latest = ask({ id }).catch((failure) => panel.say(failure)));
      const now = await turn;
      for (const { outcome } of now?.verdicts ?? []) outcomes.get(id).textContent = OUTCOMES[outcome];
      if (!now || turn !== latest) return;
      top.style.minHeight = `${top.offsetHeight}px`; // Or the rows would move from under the pointer.
      top.replaceChildren(figures(now, state));
    }
    if (!found.verdicts.length) return [top, coverage(found), found.messages > found.agreed && empty("None of those", "Choose another outcome.")];
    return [
      top,
      element("div.heading", {}, coverage(found), keyHelp()),
      verdictList(found.verdicts.slice(0, limit), { columns, taught }),
      found.verdicts.length > limit && showMore(panel, () => show(state, limit + PAGE)),
    ];
  });
}

function figures({ summary: [headline, ...notes], messages, agreed, winner, filter, only_spamd, only_other }, state) {
  const counts = (name, by) => [name, ...Object.keys(OUTCOMES).map((outcome) => number(by[outcome]))];
  const offer = state.outcome === "sample"
    ? "Label every row below. Refresh then draws more."
    : element("a", { href: link("compare", { ...state, outcome: "sample" }) }, "Label a random sample");
  return card(headline, !winner && offer,
    element("div.comparison", {},
      element("p.muted", {}, notes.join(" ")),
      messages > agreed && table("figures.outcomes", ["Called spam only by", ...Object.values(OUTCOMES)],
        [counts("spamd", only_spamd), counts(filter, only_other)])));
}

follow(panel.form, show);
