import { withQuery } from "./dom.js";

const PATIENCE_MS = 15_000;

/** The service answered, and said no. */
export class Refused extends Error {}

async function request(path, options) {
  // Relative to the page but without its user name and password, which fetch would reject.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 404 && !options) return null;
  const body = await response.json().catch(() => ({ error: { cause: response.statusText } }));
  if (response.ok) return body;
  const { field, cause } = body.error ?? body.find((answer) => answer.error).error;
  throw Object.assign(new Refused(field ? `${field}: ${cause}` : cause), { status: response.status });
}

/** Null if there is no such thing. */
export const get = (path, parameters) => request(withQuery(`v1/${path}`, parameters));

export const post = (path, body) => request(`v1/${path}`, { method: "POST", body });
