// Figures over time, for the overview and the timeline.

function unpackSeries({ gaps, lengths, ...series }) {
  const [starts, stops] = [new Float64Array(gaps.length), new Float64Array(gaps.length)];
  gaps.forEach((gap, at) => (stops[at] = (starts[at] = (stops[at - 1] ?? 0) + gap) + lengths[at]));
  const peak = greatest(series.values);
  return {
    ...series,
    starts,
    stops,
    peak,
    top: series.unit === "fraction" ? 1 : peak || 1,
    show: inUnit(series.unit),
  };
}

// The mean of a stretch, or for a level its peak. Null where nothing is known.
function valueBetween(series, from, to) {
  let [known, total, peak] = [0, 0, 0];
  for (let at = firstAbove(series.stops, from); series.starts[at] < to; at++) {
    const overlap = Math.max(Math.min(series.stops[at], to) - Math.max(series.starts[at], from), 1e-3);
    known += overlap;
    total += overlap * series.values[at];
    peak = Math.max(peak, series.values[at]);
  }
  return known ? (series.is_level ? peak : total / known) : null;
}

function drawSeries(pen, series, [from, to], box, colour) {
  const step = (to - from) / box.width;
  pen.fillStyle = colour;
  for (let x = 0, before = null; x < box.width; x++) {
    const value = valueBetween(series, from + x * step, from + (x + 1) * step);
    const y = value === null ? null : box.top + box.height * (1 - Math.min(value / box.most, 1));
    if (y !== null) {
      pen.globalAlpha = 0.25;
      pen.fillRect(box.left + x, y, 1, box.top + box.height - y);
      pen.globalAlpha = 1;
      pen.fillRect(box.left + x, Math.min(y, before ?? y) - 0.5, 1, Math.abs(y - (before ?? y)) + 1.25);
    }
    before = y;
  }
}

function describeSeries(series, from, to) {
  const value = valueBetween(series, from, to);
  const steps = series.step ? `, ${series.is_level ? "peaks" : "means"} of ${duration(series.step)}` : "";
  return `${series.title}: ${value === null ? "unknown" : series.show(value)} (${series.known}${steps})`;
}

function drawTimeAxis(pen, [from, to], left, width, y, colours) {
  const { step, values } = ticks(from, to, Math.max(width / 110, 2));
  for (const time of values) {
    const [x, words] = [left + (width * (time - from)) / (to - from), moment(time, step)];
    const half = pen.measureText(words).width / 2;
    pen.fillStyle = colours.faint;
    pen.fillText(words, Math.min(Math.max(x - half, left), left + width - 2 * half), y);
  }
}

const OVERVIEW_CHARTS = {
  Utilisation: ["GPU busy"],
  "SM activity": ["SM activity"],
  "DRAM traffic": ["DRAM read", "DRAM write"],
  Memory: ["Memory allocated"],
};

function overTimeCard(title, shown, span) {
  const left = 62;
  const timesAt = ({ offsetX, target }) =>
    [0, 1].map(
      (more) => span[0] + ((span[1] - span[0]) * (offsetX - left + more)) / (target.clientWidth - left),
    );
  const canvas = el("canvas", {
    class: "over-time",
    role: "img",
    "aria-label": shown.map((series) => `${series.title}, up to ${series.show(series.peak)}`).join("; "),
    tip: (event) => {
      const [from, to] = timesAt(event);
      return (
        event.offsetX > left &&
        [moment(from, to - from), ...shown.map((one) => describeSeries(one, from, to))].join("\n")
      );
    },
  });
  keepDrawn(canvas, (pen, width, height, colours) => {
    const step = (span[1] - span[0]) / (width - left);
    const drawn = (series) =>
      Array.from({ length: width - left }, (_, x) =>
        valueBetween(series, span[0] + x * step, span[0] + (x + 1) * step),
      );
    const most = (shown[0].unit !== "fraction" && greatest(shown.flatMap(drawn))) || 1;
    const box = { left, top: 8, width: width - left, height: height - 28, most };
    for (const share of [0, 0.5, 1]) {
      const [y, words] = [box.top + box.height * (1 - share), shown[0].show(most * share)];
      pen.fillStyle = colours.line;
      pen.fillRect(left, y, box.width, 1);
      pen.fillStyle = colours.faint;
      pen.fillText(words, left - 5 - pen.measureText(words).width, y);
    }
    shown.forEach((series, at) => drawSeries(pen, series, span, box, at ? colours.hot : colours.accent));
    drawTimeAxis(pen, span, left, box.width, height - 7, colours);
  });
  const key = (series, at) =>
    el(
      "span",
      { class: "fact" },
      el("i", { class: "swatch", style: { background: `var(--${at ? "hot" : "accent"})` } }),
      series.title.split(" ").pop(),
    );
  return card(title, canvas, {
    controls: shown.length > 1 ? shown.map(key) : el("span", { class: "fact" }, shown[0].known),
  });
}

function overTimeCharts(allSeries, span) {
  const groups = [...new Set(allSeries.map((series) => series.group))];
  const cardsOf = (group) =>
    Object.entries(OVERVIEW_CHARTS).map(([title, names]) => {
      const shown = allSeries.filter((series) => series.group === group && names.includes(series.title));
      return shown.length > 0 && overTimeCard(title, shown, span);
    });
  return groups.map((group) => [
    groups.length > 1 && el("h3", {}, group),
    el("div", { class: "grid" }, cardsOf(group)),
  ]);
}
