import { follow, span } from "./address.js";
import { get } from "./api.js";
import { element, empty } from "./dom.js";
import { Panel, showMore } from "./panel.js";
import { coverage, keyHelp, verdictList } from "./verdicts.js";

const PAGE = 50;
const panel = new Panel("recent");

// The list never refreshes by itself: a row must not move from under a click that teaches.
export function show(state, limit = PAGE) {
  return panel.load(async () => {
    const found = await get("recent", { q: state.q, user: state.user, verdict: state.verdict, ...span(state), limit: limit + 1 });
    if (!found.enabled) return [empty("Recent verdicts are switched off", "Set recent_verdicts to true and reload spamd.")];
    if (!found.oldest) return [empty("No mail yet", "Messages appear here as spamd scans them.")];
    if (!found.verdicts.length) return [coverage(found), empty("Nothing matches", "Every word must appear.")];
    return [
      element("div.heading", {}, coverage(found), keyHelp()),
      verdictList(found.verdicts.slice(0, limit)),
      found.verdicts.length > limit && showMore(panel, () => show(state, limit + PAGE)),
    ];
  });
}

follow(panel.form, show);
