// Tables that sort, and copy out as CSV.

const MOST_ROWS = 300;

// As in views/rows.py, text cannot start a spreadsheet's formula.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const inert = value.replace(/\p{Cc}/gu, "�").replace(/^( *[=+@-])/, "'$1");
  return `"${inert.replaceAll('"', '""')}"`;
}

// `rowsOf` gives the head and the rows.
function csvButton(rowsOf) {
  const onclick = async ({ target }) => {
    const text = rowsOf()
      .map((row) => `${row.map(csvCell)}\n`)
      .join("");
    try {
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
    } catch {
      target.textContent = "No clipboard: open the page from disk";
    }
    setTimeout(() => (target.textContent = "Copy CSV"), 2500);
  };
  return el("button", { onclick }, "Copy CSV");
}

// A column has a `title`, a `key` for the CSV, and perhaps `of` (a row's value), `show` (for a number), `lead`
// (an element before it), `tip` and `meter` (the value of a full bar). One that has no value is left out.
class Table {
  constructor(columns, rows, onPick = null) {
    this.columns = columns
      .map((column) => ({ of: (row) => row[column.key], ...column }))
      .filter((column) => rows.some((row) => column.of(row) != null));
    this.rows = [...rows];
    this.onPick = onPick;
    this.keeps = () => true;
    this.heads = this.columns.map((column, at) =>
      el(
        "th",
        { class: column.show ? null : "text" },
        el("button", { onclick: () => this.sortBy(at) }, column.title),
      ),
    );
    this.body = el("tbody");
    this.more = hint();
    const table = el("table", {}, el("thead", {}, el("tr", {}, this.heads)), this.body);
    this.node = el("div", {}, el("div", { class: "scroller" }, table), this.more);
    this.csv = csvButton(() => [
      this.columns.map((column) => column.key),
      ...this.rows.filter(this.keeps).map((row) => this.columns.map((column) => column.of(row))),
    ]);
    const moveTo = (row) => row && (row.focus(), row.click());
    onKeys(this.body, {
      ArrowDown: ({ target }) => moveTo(target.nextSibling),
      ArrowUp: ({ target }) => moveTo(target.previousSibling),
      Enter: ({ target }) => moveTo(target),
    });
    this.draw();
  }

  sortBy(at) {
    const [column, before] = [this.columns[at], this.heads[at].getAttribute("aria-sort")];
    const rising = before ? before === "descending" : !column.show;
    for (const head of this.heads) head.removeAttribute("aria-sort");
    this.heads[at].setAttribute("aria-sort", rising ? "ascending" : "descending");
    this.rows.sort((one, other) => {
      const [first, second] = [column.of(one), column.of(other)];
      if (first == null || second == null) return (first == null) - (second == null);
      return (rising ? 1 : -1) * (column.show ? first - second : first.localeCompare(second));
    });
    this.draw();
  }

  filter(keeps) {
    this.keeps = keeps;
    this.draw();
  }

  mark(picked) {
    this.picked = picked;
    const reachable = Math.max(this.shown.indexOf(picked), 0);
    this.shown.forEach((row, at) => {
      this.body.children[at].setAttribute("aria-current", row === picked);
      this.body.children[at].tabIndex = at === reachable ? 0 : -1;
    });
  }

  cell(column, row) {
    const value = column.of(row);
    const attributes = { class: column.show ? null : "text", ...(column.tip && { tip: column.tip(row) }) };
    if (column.meter)
      Object.assign(attributes, { class: "meter", style: { "--share": `${(100 * value) / column.meter}%` } });
    return el(
      "td",
      attributes,
      column.lead?.(row),
      value == null ? "–" : (column.show?.(value, row) ?? value),
    );
  }

  draw() {
    const kept = this.rows.filter(this.keeps);
    this.shown = kept.slice(0, MOST_ROWS);
    const line = (row) =>
      el(
        "tr",
        { onclick: () => this.onPick?.(row) },
        this.columns.map((column) => this.cell(column, row)),
      );
    fill(this.body, this.shown.map(line));
    const rest = `The first ${MOST_ROWS} of ${whole(kept.length)} rows. Sorting, filtering and the CSV cover all.`;
    fill(this.more, kept.length > MOST_ROWS ? rest : kept.length ? "" : "No row matches.").hidden =
      !this.more.textContent;
    if (this.onPick) this.mark(this.picked);
  }
}

function tableCard(title, columns, rows, { wide = false, note = "" } = {}) {
  const table = new Table(columns, rows);
  return card(title, [table.node, note && hint(note)], { controls: table.csv, wide });
}
