// The one table. It pages, sorts, wraps long text, and keeps its rows still while they are in use.

import { button } from "./actions.js";
import { params, setParams } from "./address.js";
import { h, setText } from "./dom.js";
import { whole } from "./formats.js";

const CONTROLS = "a, button, input, select, textarea";
const collator = new Intl.Collator("en", { numeric: true });
const cursorBefore = new Map();

/**
 * A column is [heading, cell, classes, sort], of which the last two may be left out.
 * - `cell` is a function of the row.
 * - `classes`: "number", "quiet", "nowrap", "optional" (hidden on a phone), "actions" (always in view).
 * - `sort` is a function of the row or, with `fetch`, the service's name for that order.
 *
 * Give it all its rows with `show(rows)`. Or give it `fetch({ offset, cursor, limit, sort, descending })`,
 * which returns `{ rows, total }` or `{ rows, next }`, and make its `load` a feed.
 *
 * The page and the order live in the address, under `name` if a page has several tables.
 * `sort` is the order at first: a column's heading or service's name, after "-" if it descends.
 */
export function table({ key, name, size = 25, sort: firstOrder = "", empty = "Nothing matches.", fetch, rowClass }, ...columns) {
  columns = columns.filter(Boolean);
  const [PAGE, CURSOR, SORT] = ["page", "cursor", "sort"].map((part) => (name ? `${name}.${part}` : part));
  const orderOf = ([title, , , sort]) => sort && (fetch ? sort : title);
  const body = h("tbody", { onpointerleave: () => draw(), onkeydown: arrows });
  const placeholder = h("p", { class: "placeholder loading" }, "Loading…");
  const position = h("span", { class: "quiet" });
  const update = button("Update the list", () => draw(true), { tone: "subtle" });
  const [previous, next] = [["Previous", -1], ["Next", 1]].map(([text, by]) =>
    button(text, ({ target }) => target.ariaDisabled === "true" || turn(by)));
  const headings = columns.map((column) => h("th", { class: column[2], scope: "col" },
    column[3] ? button(column[0], () => sortBy(column)) : column[0] || h("span", { class: "unseen" }, "Actions")));
  const scroller = h("div", { class: "scroller", hidden: true }, h("table", {}, h("thead", {}, h("tr", {}, headings)), body));
  const footer = h("div", { class: "controls pager", hidden: true }, position, update, previous, next);
  new ResizeObserver(() => (scroller.tabIndex = scroller.scrollWidth > scroller.clientWidth ? 0 : -1)).observe(scroller);
  let drawn = new Map(); // By key: the row, its JSON and its element.
  let latest, drawnAt;

  function wanted() {
    const asked = params[SORT] ?? "";
    const order = columns.some((column) => orderOf(column) === asked.replace(/^-/, "")) ? asked : firstOrder;
    const page = Math.max(1, parseInt(params[PAGE]) || 1);
    return { offset: (page - 1) * size, cursor: params[CURSOR], limit: size, sort: order.replace(/^-/, "") || undefined, descending: order[0] === "-" };
  }

  function sortBy(column) {
    const { sort, descending } = wanted();
    const falls = sort === orderOf(column) ? !descending : /number/.test(column[2]);
    setParams({ [SORT]: (falls ? "-" : "") + orderOf(column), [PAGE]: null, [CURSOR]: null });
  }

  function turn(by) {
    if (by > 0 && latest.next != null) cursorBefore.set(String(latest.next), params[CURSOR]);
    const cursor = by > 0 ? latest.next : cursorBefore.get(params[CURSOR]);
    const page = params[CURSOR] && cursor == null ? 1 : latest.offset / size + 1 + by;
    setParams({ [PAGE]: page > 1 ? page : null, [CURSOR]: cursor });
  }

  function render(row) {
    const cells = columns.map(([, cell, classes]) => h("td", { class: classes }, cell(row)));
    // Only these may break within a word, or the browser would squeeze every column.
    const hasLongWord = (cell) => [...cell.childNodes].some((part) => /\S{21}/.test(part.textContent));
    cells.forEach((cell) => hasLongWord(cell) && !cell.matches(".actions, .number") && cell.classList.add("long"));
    return h("tr", { class: rowClass?.(row), tabindex: -1 }, cells);
  }

  /** Draws a row again if its data has changed, unless one of its buttons is at work. */
  function redrawn(row) {
    const [old, json] = [drawn.get(key(row)), JSON.stringify(row)];
    if (old && (old.json === json || old.node.querySelector("[aria-busy], :active, :is(input, textarea):focus"))) return old;
    const node = render(row);
    const focused = old ? [old.node, ...old.node.querySelectorAll(CONTROLS)].indexOf(document.activeElement) : -1;
    old?.node.replaceWith(node);
    if (focused >= 0) ([node, ...node.querySelectorAll(CONTROLS)][focused] ?? node).focus({ preventScroll: true });
    return { row, json, node };
  }

  /** Under the pointer or the focus, no row comes, goes or moves. One that has gone is dimmed. */
  function draw(force = false) {
    if (!latest) return;
    const { rows, total, offset, address } = latest;
    const isInUse = body.matches(":hover") || body.querySelector(":focus-visible, [aria-busy]");
    const isHeld = !force && isInUse && address === drawnAt;
    const fresh = new Map(rows.map((row) => [key(row), row]));
    const keys = [...(isHeld ? drawn : fresh).keys()];
    drawn = new Map(keys.map((each) => [each, fresh.has(each) ? redrawn(fresh.get(each)) : drawn.get(each)]));
    drawnAt = address;
    drawn.forEach(({ node }, each) => node.classList.toggle("gone", !fresh.has(each)));
    const wantedNodes = [...drawn.values()].map(({ node }) => node);
    [...body.children].forEach((node) => wantedNodes.includes(node) || node.remove());
    wantedNodes.forEach((node, i) => node === body.children[i] || body.insertBefore(node, body.children[i]));

    const hasMore = latest.next === undefined ? offset + size < total : latest.next !== null;
    const isPaged = hasMore || offset > 0;
    scroller.hidden = !drawn.size;
    Object.assign(placeholder, { className: "placeholder", hidden: drawn.size > 0 });
    setText(placeholder, latest.empty ?? empty);
    setText(position, rows.length ? `${whole(offset + 1)} to ${whole(offset + rows.length)}${total == null ? "" : ` of ${whole(total)}`}` : "");
    update.hidden = JSON.stringify(keys) === JSON.stringify([...fresh.keys()]);
    [previous.ariaDisabled, next.ariaDisabled] = [!offset, !hasMore];
    previous.hidden = next.hidden = !isPaged;
    footer.hidden = !isPaged && update.hidden;
    const { sort, descending } = wanted();
    columns.forEach((column, i) => (headings[i].ariaSort = sort && orderOf(column) === sort ? (descending ? "descending" : "ascending") : null));
  }

  const lastOffset = (total) => size * Math.max(0, Math.ceil(total / size) - 1);

  function show(rows) {
    rows = rows || [];
    const { offset: asked, sort, descending } = wanted();
    const value = columns.find(([title]) => title === sort)?.[3];
    const sorted = value ? rows.toSorted((a, b) => compare(value(a), value(b), descending ? -1 : 1)) : rows;
    const offset = Math.min(asked, lastOffset(rows.length));
    latest = { rows: sorted.slice(offset, offset + size), total: rows.length, offset, address: location.hash };
    draw();
  }

  async function load() {
    const [address, asked] = [location.hash, wanted()];
    const found = (await fetch(asked)) ?? { rows: [], total: 0 };
    if (address !== location.hash) return;
    if (!asked.cursor && found.total != null && asked.offset > lastOffset(found.total)) {
      return setParams({ [PAGE]: lastOffset(found.total) / size + 1 }, { replace: true });
    }
    latest = { ...found, offset: asked.offset, address };
    draw();
  }

  const focusedRow = () => [...drawn.values()].find(({ node }) => node.contains(document.activeElement));

  /** Moves the focus by so many rows, or to the first if no row has it. */
  function move(by) {
    const rows = [...body.children];
    const at = rows.indexOf(focusedRow()?.node);
    rows[at < 0 ? 0 : at + by]?.focus({ focusVisible: true });
  }

  function arrows(event) {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by && !event.target.matches("input, select, textarea")) event.preventDefault(), move(by);
    if (event.key === "Enter" && event.target.matches("tr")) event.target.querySelector("a")?.click();
  }

  return {
    node: h("div", { class: "table" }, scroller, placeholder, footer),
    show: fetch ? undefined : show, load, move,
    /** The `row` that has the focus, and its `node`. */
    current: focusedRow,
    /** Draws every row again, for cells that show more than the row's own data. */
    redraw: () => (drawn.forEach((each) => (each.json = null)), draw()),
    /** Lets rows come and go now, even under the pointer. */
    update: () => draw(true),
  };
}

/** Missing values go last, in either direction. */
function compare(a, b, direction) {
  if (a == null || b == null) return (a == null) - (b == null);
  return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
}
