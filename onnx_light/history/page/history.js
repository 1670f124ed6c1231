const { runs, series } = JSON.parse(document.getElementById("data").textContent);
const PAGE = 60;
const MOST_DOTS = 120;
const [WIDTH, HEIGHT, MARGIN] = [1000, 100, 7];
// The least span of a chart, so that a steady case looks steady.
const LEAST_SPAN = Math.log(1.2);
const $ = (selector) => document.querySelector(selector);

const element = (tag, className, ...children) => html(tag, { class: className }, ...children);

// A run that did not complete has its status in place of a time.
const isTime = (value) => typeof value === "number";
const reading = (value) => (isTime(value) ? seconds(value) : value);
const points = (one) => one.values.map((value, at) => [one.runs?.[at] ?? one.first + at, value]);
const day = (run) => runs[run].started.slice(0, 10);

// The levels that the changes describe, as one line of corners for each stretch between switches.
function levels(one) {
  const moves = one.changes.filter(({ kind }) => kind === "step" || kind === "creep");
  const progress = (run, { previous, end }) => Math.min(Math.max((run - previous) / (end - previous), 0), 1);
  const factor = (run) => moves.reduce((product, move) => product * move.ratio ** progress(run, move), 1);
  const edges = [0, ...one.changes.filter(({ kind }) => kind === "switch").map(({ run }) => run), Infinity];
  return edges.slice(1).flatMap((stop, at) => {
    const own = points(one).filter(([run, value]) => isTime(value) && run >= edges[at] && run < stop);
    const corners = moves.flatMap((move) => [move.previous, move.end]).filter((run) => run >= edges[at] && run < stop);
    if (!corners.length) return [];
    const base = own.map(([run, time]) => time / factor(run)).sort((a, b) => a - b)[own.length >> 1];
    const ordered = [own[0][0], ...corners, own.at(-1)[0]].sort((a, b) => a - b);
    return [ordered.map((run) => [run, base * factor(run)])];
  });
}

// A few outliers are drawn on the edge, rather than flatten everything else.
function timeScale(one, lines) {
  const logs = one.values.filter(isTime).map(Math.log).sort((a, b) => a - b);
  if (!logs.length) return null;
  const skip = Math.floor(logs.length / 25);
  const kept = [logs[skip], logs.at(-1 - skip), ...lines.flat().map(([, time]) => Math.log(time))];
  const last = one.values.findLast(isTime);
  const [low, high] = [Math.min(...kept, Math.log(last)), Math.max(...kept, Math.log(last))];
  const room = Math.max((high - low) * 0.2, (LEAST_SPAN - high + low) / 2);
  return [low - room, high + room];
}

function drawChart(holder, one) {
  const all = points(one);
  const [first, last] = [all[0][0], runs.length - 1];
  const lines = levels(one);
  const scale = timeScale(one, lines);
  const x = (run) => (MARGIN + ((run - first) / Math.max(last - first, 1)) * (WIDTH - 2 * MARGIN)).toFixed(1);
  const y = (time) => {
    const share = (Math.log(time) - scale[0]) / (scale[1] - scale[0]);
    return (HEIGHT * (1 - Math.min(Math.max(share, 0.01), 0.99))).toFixed(1);
  };
  const picture = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" });
  const path = (className, d) => picture.appendChild(svg("path", { class: className, d }));
  const place = ([run, time]) => `${x(run)} ${y(time)}`;
  const timed = all.filter(([, value]) => isTime(value)).map(place);
  if (timed.length) path("runs", `M${timed.join("L")}`);
  if (timed.length <= MOST_DOTS) path("dots", timed.map((at) => `M${at}h0`).join(""));
  const failed = all.filter(([, value]) => !isTime(value));
  path("failures bad", failed.map(([run]) => `M${x(run)} ${HEIGHT}v-12`).join(""));
  for (const { run, tone } of one.changes) path(`cut ${tone}`, `M${x(Math.max(run - 0.5, first))} 0V${HEIGHT}`);
  for (const line of lines) path("level", `M${line.map(place).join("L")}`);
  const cursor = path("cursor", "");
  const labels = (...texts) => texts.map((text) => element("span", "", text));
  const times = scale ? labels(...scale.map((end) => seconds(Math.exp(end))).reverse()) : [];
  const days = element("span", "days", ...labels(day(first), day(last)));
  holder.replaceChildren(element("span", "times", ...times), picture, days);
  picture.onpointermove = (event) => {
    const box = picture.getBoundingClientRect();
    const at = ((event.clientX - box.left) / box.width) * WIDTH;
    const [run, value] = all.reduce((a, b) => (Math.abs(x(b[0]) - at) < Math.abs(x(a[0]) - at) ? b : a));
    cursor.setAttribute("d", `M${x(run)} 0V${HEIGHT}`);
    days.classList.add("reading");
    days.textContent = [day(run), runs[run].commit.slice(0, 8), reading(value)].filter(Boolean).join(" · ");
  };
  picture.onpointerleave = () => {
    cursor.setAttribute("d", "");
    days.classList.remove("reading");
    days.replaceChildren(...labels(day(first), day(last)));
  };
}

function openSeries(one) {
  $("dialog h2").textContent = one.title;
  $("dialog p").textContent = one.details;
  drawChart($("dialog .chart"), one);
  const rows = points(one).reverse().map(([run, value]) => {
    const change = one.changes.find((each) => each.run === run);
    return element(
      "tr", change ? "changed" : "",
      element("td", "text", runs[run].started.slice(0, 16).replace("T", " ")),
      element("td", "text", element("code", "", runs[run].id)),
      element("td", "text", element("code", "", runs[run].commit.slice(0, 12))),
      element("td", isTime(value) ? "number" : "number bad", reading(value)),
      element("td", change?.tone ?? "", change?.text ?? ""),
    );
  });
  $("dialog tbody").replaceChildren(...rows);
  $("dialog").showModal();
  $("dialog .tall").scrollTop = 0;
  $("dialog .changed")?.scrollIntoView({ block: "center" });
}

function attachChart(button, one) {
  drawChart(button, one);
  button.onclick = () => openSeries(one);
  return button;
}

function card(one) {
  const button = attachChart(element("button", "chart"), one);
  button.ariaLabel = `Open ${one.title}`;
  const latest = one.values.at(-1);
  const figure = element("span", isTime(latest) ? "" : "bad", reading(latest));
  return element("article", "", element("header", "", element("span", "name", one.title), figure), button);
}

function offerMore(button, left) {
  button.hidden = left <= 0;
  button.textContent = `Show more (${left.toLocaleString("en")} left)`;
}

function showChanges(count) {
  const articles = [...document.querySelectorAll("#changes article")];
  for (const article of articles.slice(0, count)) {
    const button = article.querySelector(".chart");
    if (!button.firstChild) attachChart(button, series[button.dataset.series]);
    article.hidden = false;
  }
  offerMore($("#more-changes"), articles.length - count);
  $("#more-changes").onclick = () => showChanges(count + PAGE);
}

const searchable = series.map((one) =>
  [one.title, one.details, ...one.changes.map((c) => `${runs[c.run].id} ${runs[c.end].commit}`)]
    .join(" ").toLowerCase());

function showSeries() {
  const words = $("#filter").value.toLowerCase().split(/\s+/);
  const found = series.filter((one, at) =>
    (one.changes.length || !$("#changed").checked) && words.every((word) => searchable[at].includes(word)));
  const cards = $("#cards");
  const extend = () => {
    cards.append(...found.slice(cards.children.length, cards.children.length + PAGE).map(card));
    offerMore($("#more-series"), found.length - cards.children.length);
  };
  cards.replaceChildren();
  extend();
  $("#more-series").onclick = extend;
  $("#extent").textContent = `${found.length.toLocaleString("en")} of ${series.length.toLocaleString("en")}`;
}

// The search lives in the address, so that it survives tomorrow's reload and can be passed on.
$("#filter").value = new URLSearchParams(location.hash.slice(1)).get("q") ?? "";
$("#filter").oninput = () => {
  history.replaceState(null, "", `#${new URLSearchParams({ q: $("#filter").value })}`);
  showSeries();
};
$("#changed").onchange = showSeries;
$("dialog").onclick = (event) => event.target === $("dialog") && $("dialog").close();
if ($("#changes")) showChanges(document.querySelectorAll("#changes article:not([hidden])").length);
showSeries();
