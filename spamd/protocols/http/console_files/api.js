// The token travels only in a header that this page adds, so no other site can make the browser send it.

const KEY = "spamd-token";
const PATIENCE_SECONDS = { healthz: 8, "v1/status": 8, "v1/undo": 660 };
const USUAL_PATIENCE_SECONDS = 60;

/** The daemon gave no answer at all, so asking again may work. */
export class Outage extends Error {}

export const session = {
  isOpen: () => sessionStorage.getItem(KEY) !== null,
  close: () => sessionStorage.removeItem(KEY),
  onRefused: () => {},
  async open(token) {
    if (!/^[ -~]+$/.test(token)) throw new Error("That is not the token.");
    await request("GET", "recent", { limit: 0 }, { token });
    sessionStorage.setItem(KEY, token);
  },
};

export const get = (operation, parameters) => request("GET", operation, parameters);
export const post = (operation, parameters, body) => request("POST", operation, parameters, { body });

let known = { until: 0 };

/** The status, for its settings only. Kept for a minute, since each request makes the learner hash the model. */
export async function settings() {
  if (performance.now() >= known.until) known = { status: await get("status"), until: performance.now() + 60_000 };
  return known.status;
}

export const ping = () => reach("healthz", "");

function reach(path, query, options) {
  const seconds = PATIENCE_SECONDS[path] ?? USUAL_PATIENCE_SECONDS;
  const signal = AbortSignal.timeout(seconds * 1000);
  return fetch(`${path}?${query}`, { ...options, signal, credentials: "omit" }).catch(() => {
    if (signal.aborted) throw new Outage(`spamd has not answered for ${seconds} seconds. It may be hung: see its log.`);
    throw new Outage("spamd does not answer. Check that it is running.");
  });
}

/** Gives the reply's JSON, or a Blob if it is a file. Empty parameters are left out. */
async function request(method, operation, parameters = {}, { body, token = sessionStorage.getItem(KEY) } = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => (value ?? "") !== ""));
  const reply = await reach(`v1/${operation}`, query, { method, body, headers: { Authorization: `Bearer ${token}` } });
  if (reply.status === 401) {
    if (session.isOpen()) session.onRefused();
    throw new Error("That is not the token.");
  }
  if (reply.ok) return reply.headers.get("Content-Type").includes("json") ? reply.json() : reply.blob();
  const failure = await reply.json().catch(() => ({ error: `The server answered with status ${reply.status}.` }));
  throw new Error(failure.error);
}
