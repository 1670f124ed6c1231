// The table of rows. Only one page of it is ever in the document.

const PAGE_ROWS = 40;
const TONES = {
  faster: "good",
  slower: "bad", regression: "bad", mismatch: "bad", crashed: "bad", error: "bad",
  timeout: "caution", unsupported: "caution", pending: "caution",
  pruned: "faint", unchanged: "faint", inconclusive: "faint",
};

const byId = (id) => document.getElementById(id);
const { columns, rows } = JSON.parse(byId("data").textContent);
columns.forEach((column, index) => { column.index = index; });
const details = columns.filter((column) => column.kind.startsWith("detail"));
const shown = columns.filter((column) => !details.includes(column));
const valueOf = (row, kind) => row[columns.findIndex((column) => column.kind === kind)];
const entries = rows.map((row) => ({
  row,
  words: columns.map(({ kind, title, index }) => {
    if (kind === "size") return `${title}=${row[index]},`;
    return typeof row[index] === "string" ? row[index] : "";
  }).join(" ").toLowerCase(),
}));
const view = { matches: entries, page: 0 };

const ratio = (value) => (value >= 0.1 ? digits(value) : value.toPrecision(2));

// At least a fifth of the lowest sample is in view, so that steady samples look steady.
function sampleScale(samples) {
  const low = Math.min(...samples);
  const high = Math.max(...samples, low * 1.2, 1e-12);
  return {
    low,
    high,
    x: (index) => (100 * (index + 0.5)) / samples.length,
    y: (sample) => 100 - (100 * (sample - low)) / (high - low),
  };
}

function sparkline(samples) {
  const { x, y } = sampleScale(samples);
  const points = samples.map((sample, index) => `${x(index)},${y(sample)}`).join(" ");
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  return svg("svg", frame, svg("polyline", { class: "series-0", points }));
}

function samplePlot(samples, total) {
  const { low, high, x, y } = sampleScale(samples);
  const levels = [low, (low + high) / 2, high].flatMap((level) => [
    svg("line", { class: "rule", x2: "100%", y1: `${y(level)}%`, y2: `${y(level)}%` }),
    svg("text", { class: "end", x: -8, y: `${y(level)}%`, dy: 4 }, seconds(level)),
  ]);
  const dots = samples.map((sample, index) =>
    svg("circle", { class: "mark series-0", cx: `${x(index)}%`, cy: `${y(sample)}%`, r: 2.5 }));
  const which = samples.length < total ? `${samples.length} of the ${total}` : "All";
  const caption = html("figcaption", {}, `${which} samples, in the order measured`);
  return html("figure", {}, caption, svg("svg", {}, ...levels, ...dots));
}

function speedupTone(value, interval) {
  if (interval && interval[0] <= 1 && interval[1] >= 1) return "";
  return value >= 1.05 ? "good" : value <= 1 / 1.05 ? "bad" : "";
}

// For each kind of column: a cell's class and its content.
const CELLS = {
  name: (value) => ["name", value],
  text: (value) => ["text", value],
  status: (value) => [TONES[value] ?? "", value],
  count: (value) => ["number", value.toLocaleString("en")],
  size: (value) => ["number", String(value)],
  rate: (value) => ["number", value >= 999.5 ? Math.round(value).toLocaleString("en") : ratio(value)],
  seconds: (value) => ["number", seconds(value)],
  ratio: (value) => ["number", `${ratio(value)}×`],
  // Its interval, if it has one, is the next column.
  speedup: (value, row, index) => {
    const interval = columns[index + 1]?.kind === "interval" ? row[index + 1] : null;
    return [`number ${speedupTone(value, interval)}`, `${ratio(value)}×`];
  },
  interval: (value) => ["number faint", value.map(ratio).join("–")],
  samples: (value) => ["samples", sparkline(value)],
};

function detailLine(row) {
  const facts = details.filter(({ index }) => row[index] !== null).flatMap((column) => [
    html("dt", {}, column.title),
    html("dd", {}, column.kind === "detail" ? row[column.index] : seconds(row[column.index])),
  ]);
  const samples = valueOf(row, "samples");
  const plot = samples ? samplePlot(samples, valueOf(row, "count")) : "";
  const content = html("div", {}, html("dl", {}, ...facts), plot);
  return html("tr", { class: "details" }, html("td", { colspan: shown.length }, content));
}

function toggle(line, row) {
  const open = line.getAttribute("aria-expanded") === "true";
  line.setAttribute("aria-expanded", !open);
  if (open) line.nextSibling.remove();
  else line.after(detailLine(row));
}

function tableLine({ row }) {
  const line = html("tr", {}, ...shown.map(({ kind, index }) => {
    const [style, content] = row[index] === null ? ["", ""] : CELLS[kind](row[index], row, index);
    return html("td", { class: style }, content);
  }));
  if (details.length) {
    filled(line, { "aria-expanded": false, tabindex: 0 }, []);
    line.addEventListener("click", () => toggle(line, row));
    line.addEventListener("keydown", (event) => event.key === "Enter" && toggle(line, row));
  }
  return line;
}

function showPage(page) {
  view.page = page;
  const total = view.matches.length;
  const first = page * PAGE_ROWS;
  const last = Math.min(first + PAGE_ROWS, total);
  const lines = view.matches.slice(first, last).map(tableLine);
  document.querySelector("#rows tbody").replaceChildren(...lines);
  const [from, to, all] = [first + 1, last, total].map((count) => count.toLocaleString("en"));
  byId("extent").textContent = total ? `${from}–${to} of ${all}` : "No row matches";
  byId("previous").disabled = page === 0;
  byId("next").disabled = last === total;
}

function applyFilter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const status = byId("status").value;
  view.matches = entries.filter((entry) =>
    (!status || valueOf(entry.row, "status") === status) &&
    words.every((word) => entry.words.includes(word)));
  showPage(0);
}

// Samples sort by their spread, and intervals by their lower end.
function sortBy(column, heading) {
  const direction = markSorted(heading);
  for (const entry of entries) {
    const cell = entry.row[column.index];
    if (!Array.isArray(cell)) entry.key = cell;
    else entry.key = column.kind === "samples" ? Math.max(...cell) / Math.min(...cell) : cell[0];
  }
  entries.sort((a, b) => compareKeys(a.key, b.key, direction));
  applyFilter();
}

function headingOf(column) {
  const numeric = !["name", "text", "status", "samples"].includes(column.kind);
  const heading = html("th", { class: numeric ? "number" : "" }, html("button", {}, column.title));
  heading.addEventListener("click", () => sortBy(column, heading));
  return heading;
}

document.querySelector("#rows thead").append(html("tr", {}, ...shown.map(headingOf)));
const statuses = [...new Set(rows.map((row) => valueOf(row, "status")))];
byId("status").append(new Option("All", ""), ...statuses.map((status) => new Option(status)));
byId("filter").addEventListener("input", applyFilter);
byId("status").addEventListener("change", applyFilter);
byId("previous").addEventListener("click", () => showPage(view.page - 1));
byId("next").addEventListener("click", () => showPage(view.page + 1));
showPage(0);
if (rows.length === 1) document.querySelector("#rows tr[aria-expanded]")?.click();
