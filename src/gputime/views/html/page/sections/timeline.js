// The timeline's section: zooming, panning and picking.

const NARROWEST_NS = 100;
const TIMELINE_HELP =
  "Drag to pan. Ctrl + wheel, or Shift + drag, zooms. Click a bar for its call or its work. " +
  "Keys: W and S zoom, A and D pan, arrows pick, F fits the pick, L follows its link, 0 shows all.";

class Timeline {
  constructor(data, allSeries, span, kernelOf, onKernel) {
    for (const label of data.labels) label.colour = labelColour(label, kernelOf);
    const rows = layOut(data.tracks, allSeries);
    Object.assign(this, data, { rows, span, onKernel, view: span, scroll: 0, picked: null, linked: [] });
    this.bounds = [
      Math.min(span[0], ...this.lanes.map((lane) => lane.starts[0])),
      Math.max(span[1], ...this.lanes.map((lane) => lane.reach[lane.length - 1])),
    ];
    const height = rows.at(-1).top + rows.at(-1).height + 2;
    this.canvas = el("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": `Timeline. ${TIMELINE_HELP}`,
      style: { height: `min(${height}px, 72vh - 2px)` },
      tip: (event) => !event.buttons && this.tipAt(event),
    });
    const onscroll = () => ((this.scroll = this.box.scrollTop), this.redraw());
    this.box = el(
      "div",
      { class: "card tracks", onscroll },
      el("div", { style: { height: `${height}px` } }, this.canvas),
    );
    this.readout = el("div", { class: "card readout", "aria-live": "polite" }, hint(TIMELINE_HELP));
    this.command = el("code");
    this.redraw = keepDrawn(this.canvas, (pen, width, shown, colours) =>
      drawTimeline(pen, this, width, shown, colours),
    );
    this.followPointer();
    this.followKeys();
    this.show(...span);
    this.fitWork();
  }

  get perPixel() {
    return (this.view[1] - this.view[0]) / (this.canvas.clientWidth - GUTTER);
  }

  timeAt(x) {
    return this.view[0] + (x - GUTTER) * this.perPixel;
  }

  show(from, to) {
    const [first, last] = this.bounds;
    const length = Math.max(Math.min(to - from, last - first), NARROWEST_NS);
    const start = Math.max(Math.min(from, last - length), first);
    this.view = [start, start + length];
    const seconds = (ns) => moment(ns, length / 1000).slice(0, -2);
    this.command.textContent = `--from ${seconds(start)} --to ${seconds(start + length)}`;
    this.redraw();
  }

  zoom(factor, fixed = (this.view[0] + this.view[1]) / 2) {
    const least = Math.max(factor, NARROWEST_NS / (this.view[1] - this.view[0]));
    this.show(...this.view.map((time) => fixed + (time - fixed) * least));
  }

  pan(ns) {
    this.show(this.view[0] + ns, this.view[1] + ns);
  }

  fit(from, to) {
    const margin = Math.max((to - from) / 12, NARROWEST_NS);
    this.show(Math.max(from - margin, this.bounds[0]), Math.min(to + margin, this.bounds[1]));
  }

  fitBars(bars) {
    const from = bars.reduce((least, { lane, at }) => Math.min(least, lane.starts[at]), Infinity);
    if (bars.length) this.fit(from, greatest(bars.map(({ lane, at }) => lane.stops[at])));
  }

  fitWork() {
    const lanes = this.lanes.filter((lane) => ["launches", "copies"].includes(lane.track.table));
    this.fitBars(lanes.flatMap((lane) => [0, lane.length - 1].map((at) => ({ lane, at }))));
  }

  rowAt({ offsetY }) {
    return offsetY > AXIS_HEIGHT ? this.rows.findLast((row) => row.top <= offsetY + this.scroll) : undefined;
  }

  barAt(event) {
    const [lane, time] = [this.rowAt(event)?.lane, this.timeAt(event.offsetX)];
    const at = lane?.nearest(time);
    const isNear = lane && Math.max(lane.starts[at] - time, time - lane.stops[at]) < 3 * this.perPixel;
    return isNear && event.offsetX > GUTTER ? { lane, at } : null;
  }

  tipAt(event) {
    const [row, bar, time] = [this.rowAt(event), this.barAt(event), this.timeAt(event.offsetX)];
    if (event.offsetX < GUTTER) return row?.lane && describeTrack(row.lane.track);
    return row?.series
      ? describeSeries(row.series, time, time + this.perPixel)
      : bar && describeBar(this.labels, bar);
  }

  pick(bar) {
    [this.picked, this.linked] = [bar, bar ? linkedBars(this.lanes, bar) : []];
    this.redraw();
    if (!bar) return fill(this.readout, hint(TIMELINE_HELP));
    const [name, ...facts] = describeBar(this.labels, bar).split("\n");
    if (this.linked.length) {
      const { lane, at } = this.linked[0];
      const [other, apart] = [
        this.labels[lane.labels[at]].name,
        duration(Math.abs(lane.starts[at] - bar.lane.starts[bar.at])),
      ];
      const more = this.linked.length > 1 ? `, then ${whole(this.linked.length - 1)} more` : "";
      const isCall = bar.lane.track.table === "calls";
      facts.push(isCall ? `started ${other} ${apart} later${more}` : `started by ${other} ${apart} before`);
    }
    fill(this.readout, el("b", {}, name), `\n${[...facts, bar.lane.track.title].join(" · ")}`);
    if (bar.lane.counts[bar.at] === 1) this.onKernel(this.labels[bar.lane.labels[bar.at]].symbol);
  }

  reveal(bar) {
    if (!bar) return;
    const [start, top] = [bar.lane.starts[bar.at], this.rows.find((row) => row.lane === bar.lane).top];
    if (start > this.view[1] || bar.lane.stops[bar.at] < this.view[0])
      this.pan(start - (this.view[0] + this.view[1]) / 2);
    this.box.scrollTop = Math.min(
      Math.max(this.scroll, top + 2 * ROW_HEIGHTS.lane - this.canvas.clientHeight),
      top - 2 * AXIS_HEIGHT,
    );
    this.pick(bar);
  }

  step(along, down) {
    if (!this.picked)
      return this.reveal(this.lanes[0] && { lane: this.lanes[0], at: this.lanes[0].nearest(this.view[0]) });
    const { lane, at } = this.picked;
    const next = this.lanes[this.lanes.indexOf(lane) + down] ?? lane;
    const position =
      next === lane ? Math.min(Math.max(at + along, 0), lane.length - 1) : next.nearest(lane.starts[at]);
    this.reveal({ lane: next, at: position });
  }

  followKeys() {
    const [closer, further] = [0.6, 1 / 0.6].map((factor) => () => {
      const start = this.picked?.lane.starts[this.picked.at];
      if (start >= this.view[0] && start <= this.view[1]) this.pan(start - (this.view[0] + this.view[1]) / 2);
      this.zoom(factor);
    });
    onKeys(this.canvas, {
      ...{ w: closer, "+": closer, "=": closer, s: further, "-": further },
      a: () => this.pan(-200 * this.perPixel),
      d: () => this.pan(200 * this.perPixel),
      f: () => (this.picked ? this.fitBars([this.picked, ...this.linked]) : this.fitWork()),
      l: () => this.reveal(this.linked[0]),
      0: () => this.show(...this.span),
      ArrowLeft: () => this.step(-1, 0),
      ArrowRight: () => this.step(1, 0),
      ArrowUp: () => this.step(0, -1),
      ArrowDown: () => this.step(0, 1),
      Escape: () => this.pick(null),
    });
  }

  followPointer() {
    let drag = null;
    const on = (name, listener) => this.canvas.addEventListener(name, listener, { passive: false });
    on("pointerdown", (event) => {
      drag = { x: event.offsetX, time: this.timeAt(event.offsetX), selects: event.shiftKey, moved: false };
      this.canvas.setPointerCapture(event.pointerId);
    });
    on("pointermove", ({ offsetX }) => {
      if (!drag || !(drag.moved ||= Math.abs(offsetX - drag.x) > 3)) return;
      this.band = drag.selects && [Math.min(drag.x, offsetX), Math.max(drag.x, offsetX)];
      this.pan(drag.selects ? 0 : drag.time - this.timeAt(offsetX));
    });
    on("pointerup", (event) => {
      if (this.band) this.show(...this.band.map((x) => this.timeAt(x)));
      else if (drag && !drag.moved) this.pick(this.barAt(event));
    });
    on("lostpointercapture", () => (drag = this.band = null));
    on("dblclick", () => this.picked && this.fitBars([this.picked, ...this.linked]));
    on("wheel", (event) => {
      const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 16 : 1));
      if (event.ctrlKey || event.metaKey)
        this.zoom(Math.exp(Math.max(Math.min(down, 50), -50) / 120), this.timeAt(event.offsetX));
      else if (Math.abs(across) > Math.abs(down)) this.pan(across * this.perPixel);
      else return;
      event.preventDefault();
    });
  }

  section(keepsTiming) {
    const button = (words, onclick) => el("button", { onclick }, words);
    const merged = Object.entries(this.thinned).map(
      ([table, { events, bars }]) => `${whole(events)} ${table} as ${whole(bars)} bars`,
    );
    const thinning = `Thinned: it draws ${merged.join(", ")}. Their counts and times are exact. For this view in full, add `;
    return [
      heading(
        "Timeline",
        button("Zoom in", () => this.zoom(0.5)),
        button("Zoom out", () => this.zoom(2)),
        button("GPU work", () => this.fitWork()),
        button("All", () => this.show(...this.span)),
      ),
      !keepsTiming &&
        el(
          "p",
          { class: "warning" },
          "Launches ran alone for their counters, so this is not the program's own timing.",
        ),
      merged.length > 0 && el("p", { class: "warning" }, thinning, this.command),
      this.box,
      this.readout,
    ];
  }
}
