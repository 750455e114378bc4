// Elements and formats. Text only ever becomes a text node, so users' text cannot become markup.

export function h(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child != null));
  return node;
}

export function withQuery(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const link = (text, page, parameters) => h("a", { href: withQuery(`#/${page}`, parameters) }, text);

const TONES = {
  good: ["approve", "honest", "settled", "resolved"],
  warn: ["review", "challenge", "spammer", "tied"],
  bad: ["decline", "fraud", "contrary", "ring"],
};

export function tag(text) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(text)) ?? "";
  return text ? h("span", { class: `tag ${tone}` }, text.replaceAll("-", " ")) : "";
}

const orDash = (format) => (value, ...more) => (value == null ? "–" : format(value, ...more));

export const whole = orDash((value) => Math.round(value).toLocaleString("en"));
export const fixed = orDash((value, digits = 2) => value.toFixed(digits));
export const percent = orDash((value) => `${(100 * value).toFixed(1)}%`);
export const megabytes = orDash((bytes) => `${whole(bytes / 1e6)} MB`);
export const when = orDash((seconds) =>
  new Date(1000 * seconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" }),
);
export const plain = orDash((value) => (typeof value === "number" ? String(+value.toPrecision(7)) : value));
