// Source, PTX and SASS side by side.

const LINE_HEIGHT = 20;

// A list of lines that makes elements only for those in sight. A line has a `place`, a `text`, the positions of its
// `instructions` and perhaps a `remark`; or it is the title of a `file`.
class Pane {
  constructor(title, lines, onPick) {
    Object.assign(this, { title, lines, onPick, lit: new Set(), picked: -1 });
    this.sheet = el("div", { style: { height: `${lines.length * LINE_HEIGHT + 16}px` } });
    this.box = el(
      "div",
      { class: "pane", tabindex: 0, role: "listbox", "aria-label": title, onscroll: () => this.draw() },
      this.sheet,
    );
    const move = (step) => {
      for (let at = this.picked + step; lines[at]; at += step)
        if (lines[at].instructions?.length) return this.pick(at);
    };
    onKeys(this.box, { ArrowDown: () => move(1), ArrowUp: () => move(-1) });
  }

  heatBy(values, show) {
    const heats = this.lines.map((line) => sum((line.instructions ?? []).map((at) => values[at])));
    Object.assign(this, { heats, show, total: sum(values) || 1, hottest: greatest(heats) || 1 });
    this.draw();
  }

  pick(at) {
    this.onPick(new Set(this.lines[at].instructions));
    this.picked = at;
    this.reveal(at);
  }

  light(instructions, follows) {
    this.picked = -1;
    this.lit = new Set(
      [...this.lines.keys()].filter((at) =>
        this.lines[at].instructions?.some((one) => instructions.has(one)),
      ),
    );
    if (follows && this.lit.size)
      this.reveal([...this.lit].reduce((best, at) => (this.heats[at] > this.heats[best] ? at : best)));
    this.draw();
  }

  reveal(at) {
    const [top, { scrollTop, clientHeight }] = [at * LINE_HEIGHT, this.box];
    if (top < scrollTop || top + LINE_HEIGHT > scrollTop + clientHeight)
      this.box.scrollTop = top - clientHeight / 3;
    this.draw();
  }

  row(line, at) {
    const style = { top: `${at * LINE_HEIGHT}px` };
    if (line.file)
      return el("div", { class: "code file", style, tip: line.file }, line.file.split("/").pop());
    const [heat, isCode] = [this.heats[at], line.instructions.length > 0];
    const strength = heat / this.hottest;
    const tint = heat ? { background: heatColour(0.08 + 0.5 * strength) } : {};
    return el(
      "div",
      {
        class: `code ${isCode ? "" : "plain"} ${this.lit.has(at) ? "lit" : ""}`,
        id: `${this.title}-${at}`,
        role: "option",
        "aria-selected": at === this.picked,
        style,
        tip: line.remark,
        onclick: () => isCode && this.pick(at),
      },
      el(
        "span",
        { class: "heat", style: tint },
        heat > 0 && `${this.show(heat)} ${percent(heat / this.total).padStart(5)}`,
      ),
      el("span", { class: "place" }, line.place),
      line.text,
      line.remark && el("span", { class: "remark" }, line.remark),
    );
  }

  draw() {
    const first = Math.max(Math.floor(this.box.scrollTop / LINE_HEIGHT) - 10, 0);
    fill(
      this.sheet,
      this.lines.slice(first, first + 50).map((line, at) => this.row(line, first + at)),
    );
    this.box.setAttribute("aria-activedescendant", this.picked < 0 ? "" : `${this.title}-${this.picked}`);
  }

  card(measures) {
    const row = (line) => [
      line.path ?? null,
      line.place,
      line.text,
      ...measures.map(([, , values]) => sum(line.instructions.map((at) => values[at]))),
    ];
    const rows = () => [
      ["file", "place", "text", ...measures.map(([name]) => name)],
      ...this.lines.filter((line) => !line.file).map(row),
    ];
    return card(this.title, this.box, { controls: csvButton(rows) });
  }
}

// A line that calls an inlined function has that function's instructions too.
function linesOf(rows, rowsOfInstructions, withFiles) {
  const tidy = (text) => (withFiles ? text : text.trim().replace(/\s+/g, " "));
  const lines = rows.map(([path, number, text]) => ({
    path: withFiles ? path : null,
    place: String(number),
    text: tidy(text),
    instructions: [],
  }));
  rowsOfInstructions.forEach((chain, position) =>
    chain.forEach((at) => lines[at].instructions.push(position)),
  );
  return lines.flatMap((line, at) =>
    withFiles && line.path !== lines[at - 1]?.path ? [{ file: line.path }, line] : [line],
  );
}

class SourceView {
  constructor(node, instructionBytes) {
    Object.assign(this, { node, instructionBytes, measure: null });
  }

  show(listings, chosen = 0) {
    const listing = listings[chosen];
    const address = (at) => (at * this.instructionBytes).toString(16).padStart(4, "0");
    const sides = {
      Source: linesOf(listing.source, listing.source_of, true),
      PTX: linesOf(listing.ptx, listing.ptx_of, false),
      SASS: listing.sass.map((text, at) => ({
        place: address(at),
        text,
        instructions: [at],
        remark: listing.remarks[at],
      })),
    };
    const panes = Object.entries(sides)
      .filter(([, lines]) => lines.length)
      .map(([title, lines]) => {
        const pane = new Pane(title, lines, (instructions) =>
          panes.forEach((other) => other.light(instructions, other !== pane)),
        );
        return pane;
      });
    const { measures } = listing;
    const heatBy = (at) => {
      const [name, , values] = measures[at] ?? [null, "", listing.sass.map(() => 0)];
      for (const pane of panes) pane.heatBy(values, name === "time_ns" ? duration : quantity);
    };
    const present = Math.max(
      measures.findIndex(([name]) => name === this.measure),
      0,
    );
    const titles = listings.map(({ name, arch }) => `${name.slice(0, 60)} (${arch ?? "no code"})`);
    fill(
      this.node,
      heading(
        "Source",
        el("span", { class: "fact" }, heatLegend("none", "most")),
        listings.length > 1
          ? chooser("Function", titles, chosen, (at) => this.show(listings, at))
          : el("span", { class: "fact" }, titles),
        chooser(
          "Measure",
          measures.map(([, title]) => title),
          present,
          (at) => ((this.measure = measures[at][0]), heatBy(at)),
        ),
      ),
      listing.doubts.map((doubt) => el("p", { class: "warning" }, doubt)),
      el(
        "div",
        { class: "panes" },
        panes.map((pane) => pane.card(measures)),
      ),
      hint(
        "Pick a line or an instruction, with a click or the arrow keys, to light up the others. Counts are of the measured launches.",
      ),
    );
    heatBy(present);
    panes[0]?.pick(
      panes[0].heats.reduce(
        (best, heat, at) =>
          panes[0].lines[at].instructions?.length && (best < 0 || heat > panes[0].heats[best]) ? at : best,
        -1,
      ),
    );
  }
}
