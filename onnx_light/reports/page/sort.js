// A click on a heading sorts its table: figures by their values, and empty cells last.

const collator = new Intl.Collator("en", { numeric: true });

function compareKeys(a, b, direction) {
  if (a === null || b === null) return (a === null) - (b === null);
  if (typeof a !== typeof b) return typeof a === "number" ? -1 : 1;
  return direction * (typeof a === "string" ? collator.compare(a, b) : a - b);
}

// Marks the heading, and gives the direction: a second click reverses it.
function markSorted(heading) {
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  return direction;
}

for (const heading of document.querySelectorAll("table.sortable th")) {
  heading.addEventListener("click", () => {
    const direction = markSorted(heading);
    const body = heading.closest("table").tBodies[0];
    const keyOf = ({ dataset, textContent }) =>
      "value" in dataset ? Number(dataset.value) : ["", "-"].includes(textContent) ? null : textContent;
    const lines = [...body.rows].map((line) => ({ line, key: keyOf(line.cells[heading.cellIndex]) }));
    lines.sort((a, b) => compareKeys(a.key, b.key, direction));
    body.replaceChildren(...lines.map(({ line }) => line));
  });
}

