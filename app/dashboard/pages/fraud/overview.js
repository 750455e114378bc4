import {
  area, bars, BLUE, callout, card, chart, counted, dates, duration, figures, filter, fixed, get, go, GREEN, GREY, h, heading, line,
  link, meter, ORANGE, percent, PINK, RED, table, when, whole,
} from "../../kit.js";

export const pages = [{ path: "fraud", menu: "Overview", order: 0, open }];

const SPANS = { "quarter-hour": "Last 15 minutes", day: "Last day", month: "Last 30 days" };
const NO_TRAFFIC = "No transactions in this time. Post one to /v1/transactions.";
const NO_LABELS = "No labels in this time. Post one to /v1/labels.";
const HELD = "Labels have come, and are held until they mature.";
const SHARE = { yaxis: { range: [0, 1.02], tickformat: ".0%" } };

function open() {
  const span = filter("span", "Time span", SPANS);
  const totals = figures("Transactions", "Sent to review", "Declined", "Precision", "Recall", "Average precision");
  const state = callout("accent");
  const contest = demoContest();
  const traffic = card("Decisions", { size: "half", note: "Transactions a second.", empty: NO_TRAFFIC },
    chart("Decisions over time"));
  const quality = card("Quality", { size: "half", note: "Of reviews and declines, as labels arrive.", empty: NO_LABELS },
    chart("Precision and recall over time", SHARE));
  const scores = card("Scores", { size: "half", note: "How each kind of transaction is spread.", empty: NO_TRAFFIC },
    chart("The distribution of scores", {
      barmode: "overlay", bargap: 0.05, yaxis: { tickformat: ".0%" },
      xaxis: { tickvals: [-9.21, -4.6, 0, 4.6, 9.21], ticktext: ["0.01%", "1%", "50%", "99%", "99.99%"] },
    }));
  const gaming = card("Fields being gamed", {
    note: "What fraudsters change in order to get through, as retries and labels show it.",
    empty: "No field shows any sign of being gamed.",
  }, table({ key: (row) => row.field, size: 3 },
    ["Field", (row) => [h("strong", {}, row.field), row.since && h("small", { class: "line" }, `since ${when(row.since)}`)]],
    ["Evidence", (row) => [row.evidence.map(({ text }) => h("span", { class: "line" }, text)), h("small", { class: "line" }, row.response)]]));
  const members = card("Members' weights", { size: "half", note: "By the loss each would have if fraudsters aimed at it.", empty: NO_LABELS },
    chart("Members' weights over time", SHARE));

  async function showActivity() {
    const { totals: sums, series, scores: counts, bucket_seconds, labels_held } = await get("fraud/activity", { span: span.value });
    const [all, live] = [sums.traffic.transactions, sums.quality.live];
    const part = (count, total) => [percent(total ? count / total : null), total ? `${whole(count)} of ${whole(total)}` : ""];
    const caught = Math.round(live.recall * live.frauds);
    const noLabels = labels_held ? HELD : NO_LABELS;
    totals.show([
      whole(all), part(sums.traffic.review, all), part(sums.traffic.decline, all),
      [percent(live.precision), caught > 0 && `${whole(caught)} of ${whole(caught / live.precision)} flagged`],
      [percent(live.recall), live.frauds > 0 && `${whole(caught)} of ${counted(live.frauds, "fraud")}`],
      [fixed(live.average_precision, 3), labels_held && !live.labels ? "labels are held" : `on ${counted(live.labels, "label")}`],
    ]);

    const first = series.start.findIndex((_, i) => series.traffic.transactions[i] || series.quality.live.labels[i]);
    const since = (values) => values.slice(Math.max(first, 0));
    const x = dates(since(series.start));
    // The last bucket is still filling.
    const seconds = (i) => Math.min(bucket_seconds, Math.max(1, (Date.now() - x[i]) / 1000));
    const colours = { approve: BLUE, ...(sums.traffic.challenge && { challenge: PINK }), review: ORANGE, decline: RED };
    traffic.show(all && Object.entries(colours).map(([name, colour]) =>
      area(name, x, since(series.traffic[name]).map((count, i) => count / seconds(i)), colour)));
    const { shadow } = series.quality;
    quality.show(live.labels && [
      line("precision", x, since(series.quality.live.precision), BLUE),
      line("recall", x, since(series.quality.live.recall), GREEN),
      ...(shadow ? [["precision", BLUE], ["recall", GREEN]] : []).map(([name, color]) =>
        line(`shadow ${name}`, x, since(shadow[name]), color, { line: { color, dash: "dot" } })),
    ], null, noLabels);
    members.show(live.labels && Object.entries(series.weights).map(([name, weights]) => {
      const known = (_, i) => since(weights)[i] != null;
      return area(name, x.filter(known), since(weights).filter(known));
    }), null, noLabels);
    const kinds = live.labels ? { honest: BLUE, fraud: RED } : { transactions: GREY };
    scores.show((all || live.labels) && Object.entries(kinds).map(([name, colour]) => histogram(name, counts, colour)));
  }

  async function showModel() {
    const { gaming: gamed, maturity, backfill, pinned, model_version } = await get("fraud/model");
    state.show([
      backfill && h("div", { class: "metered" }, `Backfill: ${whole(100 * backfill.done)}% done. Until it ends, new history features may read low.`, meter(backfill.done)),
      pinned && h("p", {}, link(`Version ${whole(model_version)} is pinned`, "fraud/versions"), ", so new labels do not change the scores."),
      maturity.seconds && h("p", {}, maturityText(maturity)),
    ].filter(Boolean));
    gaming.show(gamed);
  }

  const finder = h("input", {
    type: "search", placeholder: "Find a transaction", "aria-label": "Find a transaction by its id",
    onkeydown: ({ key, target }) => key === "Enter" && target.value.trim() && go("fraud/decision", { id: target.value.trim() }),
  });
  return {
    parts: [heading("Fraud", finder, span), totals, state, contest, gaming, traffic, quality, scores, members],
    feeds: [[3, showActivity], [6, showModel], [2, () => contest.load(gaming)]],
  };
}

function maturityText({ seconds, estimated, reports }) {
  const basis = estimated ? `, estimated from ${whole(reports)} reports of fraud` : "";
  return `A transaction matures after ${duration(seconds)}${basis}. Its label is held until then, and silence counts as honest.`;
}

function histogram(name, counts, colour) {
  const total = counts[name].reduce((sum, count) => sum + count, 0) || 1;
  const logits = counts.edges.map((edge) => Math.log(edge / (1 - edge)));
  const width = logits[2] - logits[1];
  const used = counts[name].map((count, i) => [logits[1] + (i - 0.5) * width, count / total]).filter(([, share]) => share);
  return bars(name, used.map(([x]) => x), used.map(([, share]) => share), colour, { opacity: 0.7, width, hoverinfo: "skip" });
}

/** In the demo, ours beside a plain learner. Elsewhere it is hidden, and its neighbour is wider. */
function demoContest() {
  let adaptingSince = null;
  const marker = () => (adaptingSince ? {
    shapes: [{
      type: "line", x0: dates([adaptingSince])[0], x1: dates([adaptingSince])[0], yref: "paper", y0: 0, y1: 1,
      line: { color: GREY, dash: "dot" },
      label: { text: " fraudsters start to probe", textangle: 0, textposition: "end", xanchor: "left", yanchor: "top", padding: 8 },
    }],
  } : {});
  const part = card("Against fraudsters who probe", {
    size: "half", empty: "Waiting for the first day to pass…",
    note: "Money lost a day to fraud, false declines and reviews. Each learner has the same customers, and fraudsters of its own.",
  }, chart("Money lost by Trueward and by a plain learner", () => ({ yaxis: { rangemode: "tozero", tickprefix: "$" }, ...marker() })));
  part.node.hidden = true;
  let isDemo = true;
  async function load(neighbour) {
    if (!isDemo) return;
    const { simulated, adapting_since, contest } = await get("demo");
    [isDemo, adaptingSince, part.node.hidden] = [simulated, adapting_since, !simulated];
    neighbour.node.classList.toggle("half", simulated);
    if (!simulated) return;
    if (!part.node.dataset.placed) dispatchEvent(new Event("resize"));
    part.node.dataset.placed = true;
    const x = dates(contest.map((point) => point.time));
    part.show(contest.length && [
      line("Trueward", x, contest.map((point) => point.ours), BLUE),
      line("plain online learner", x, contest.map((point) => point.plain), RED),
    ]);
  }
  return { node: part.node, load };
}
