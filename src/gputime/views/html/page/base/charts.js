// Small charts in SVG.

// An axis has `from`, `to`, `ticks`, `show` and a `title`, and may be `log`. `draw` gets the two scales.
function chart(label, across, up, draw, { width = 300, height = 170, left = 44 } = {}) {
  const [right, top, bottom] = [width - 10, 18, height - 32];
  const scaleOf = (axis, start, end) => {
    const bent = axis.log ? Math.log : (value) => value;
    return (value) =>
      start + ((end - start) * (bent(value) - bent(axis.from))) / (bent(axis.to) - bent(axis.from) || 1);
  };
  const [x, y] = [scaleOf(across, left, right), scaleOf(up, bottom, top)];
  const text = (atX, atY, anchor, words) => svg("text", { x: atX, y: atY, "text-anchor": anchor }, words);
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    up.ticks.map((tick) => [
      svg("line", { class: "rule", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      text(left - 5, y(tick) + 3.5, "end", up.show(tick)),
    ]),
    across.ticks.map((tick) =>
      text(x(tick), bottom + 14, x(tick) > right - 14 ? "end" : "middle", across.show(tick)),
    ),
    text(0, 8, "start", up.title),
    text((left + right) / 2, height - 2, "middle", across.title),
    draw(x, y),
  );
}

function countAxis(title, most, show = quantity) {
  return {
    from: 0,
    to: most || 1,
    ticks: ticks(0, Math.max(most, 1), Math.min(4, Math.max(most, 1))).values,
    show,
    title,
  };
}

const shareAxis = (title) => ({ from: 0, to: 1, ticks: [0, 0.25, 0.5, 0.75, 1], show: percent, title });

// Each bin has `from`, `to`, `value` and `tip`.
function barChart(label, across, up, bins) {
  return chart(label, across, up, (x, y) =>
    bins
      .filter((bin) => bin.value > 0)
      .map(({ from, to, value, tip }) => {
        const [width, height] = [Math.max(x(to) - x(from) - 1, 1), Math.max(y(0) - y(value), 1.5)];
        return svg("rect", { class: "mark", x: x(from), y: y(0) - height, width, height, tip });
      }),
  );
}

const presentPoint = (x, y) => svg("circle", { class: "now", cx: x, cy: y, r: 5 });
