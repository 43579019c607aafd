// Lays the timeline's rows out, and draws them.

const GUTTER = 168;
const AXIS_HEIGHT = 24;
const ROW_HEIGHTS = { group: 24, lane: 20, series: 34 };
const KIND_COLOURS = { transfer: 5, launch: 0, graph: 0, copy: 5, "blocking copy": 1, wait: 1, memory: 2 };

// Rows of one of three kinds, each with its `top` and `height`.
function layOut(tracks, allSeries) {
  const rows = [];
  for (const group of new Set(tracks.map((one) => one.group))) {
    rows.push({ kind: "group", title: group });
    for (const track of tracks.filter((one) => one.group === group))
      track.lanes.forEach((lane, at) => rows.push({ kind: "lane", lane, title: at ? "" : track.title }));
  }
  for (const group of new Set(allSeries.map((one) => one.group))) {
    rows.push({ kind: "group", title: `Counters of ${group}` });
    for (const series of allSeries.filter((one) => one.group === group))
      rows.push({ kind: "series", series, title: series.title });
  }
  rows.reduce(
    (top, row) => (Object.assign(row, { top, height: ROW_HEIGHTS[row.kind] }), top + row.height),
    AXIS_HEIGHT,
  );
  return rows;
}

function labelColour(label, kernelOf) {
  if (label.kind === "range") return colourFor(label.name);
  return kernelOf.get(label.symbol)?.colour ?? PALETTE[KIND_COLOURS[label.kind]] ?? NEUTRAL;
}

function fitText(pen, text, x, y, room) {
  let shown = text.slice(0, room / 3);
  const width = pen.measureText(shown).width;
  if (width > room || shown.length < text.length)
    shown = `${shown.slice(0, Math.max((shown.length * room) / Math.max(width, room) - 2, 0))}…`;
  pen.fillText(shown, x, y, room);
}

// Bars within one pixel are drawn as one, as high as they are busy: the cost is that of the pixels.
function drawLane(pen, { lane, top, height }, labels, [from, to], width) {
  const perPixel = (to - from) / (width - GUTTER);
  const xOf = (time) => Math.min(Math.max(GUTTER + (time - from) / perPixel, GUTTER), width);
  for (let at = firstAbove(lane.reach, from - 1); lane.starts[at] < to;) {
    const [left, label] = [xOf(lane.starts[at]), labels[lane.labels[at]]];
    const right = xOf(lane.stops[at]);
    pen.fillStyle = label.colour;
    if (right - left >= 1) {
      const share = lane.counts[at] > 1 ? lane.busyOf(at) / (lane.stops[at] - lane.starts[at]) : 1;
      fillShare(pen, left, right - left - (right - left > 4 ? 0.6 : 0), top, height, share);
      pen.fillStyle = ON_PALETTE;
      const words = lane.counts[at] > 1 ? `${whole(lane.counts[at])} ${lane.track.table}` : label.name;
      if (right - left > 28 && share > 0.9)
        fitText(pen, words, left + 4, top + height / 2 + 0.5, right - left - 8);
      at++;
    } else {
      const pixelEnd = from + (Math.floor(left) + 1 - GUTTER) * perPixel;
      let next = Math.max(firstAbove(lane.starts, pixelEnd, at), at + 1);
      if (next > at + 1 && lane.stops[next - 1] - lane.starts[next - 1] >= perPixel) next--;
      fillShare(
        pen,
        Math.floor(left),
        1,
        top,
        height,
        (lane.busyBefore[next] - lane.busyBefore[at]) / perPixel,
      );
      at = next;
    }
  }
}

function fillShare(pen, left, width, top, height, share) {
  const filledHeight = (height - 3) * Math.min(share, 1);
  pen.globalAlpha = 0.45;
  if (share < 1) pen.fillRect(left, top + 2, width, height - 3);
  pen.globalAlpha = 1;
  pen.fillRect(left, top + height - 1 - filledHeight, width, filledHeight);
}

function drawLinks(pen, { rows, view, picked, linked }, width, colours) {
  const boxOf = ({ lane, at }) => {
    const [left, right] = [lane.starts[at], lane.stops[at]].map(
      (time) => GUTTER + ((width - GUTTER) * (time - view[0])) / (view[1] - view[0]),
    );
    return { left, right, top: rows.find((row) => row.lane === lane).top };
  };
  const near = (x) => Math.min(Math.max(x, -1e4), 1e4);
  const own = boxOf(picked);
  Object.assign(pen, { strokeStyle: colours.text, lineWidth: 1.5 });
  pen.beginPath();
  pen.rect(GUTTER, 0, width, 1e9);
  pen.clip();
  pen.beginPath();
  for (const box of [own, ...linked.slice(0, 200).map(boxOf)]) {
    pen.rect(
      near(box.left),
      box.top + 1.5,
      Math.max(near(box.right) - near(box.left), 1),
      ROW_HEIGHTS.lane - 2,
    );
    pen.moveTo(near(own.left), own.top + ROW_HEIGHTS.lane / 2);
    pen.lineTo(near(box.left), box.top + ROW_HEIGHTS.lane / 2);
  }
  pen.stroke();
}

function drawTimeline(pen, state, width, height, colours) {
  const { rows, view, scroll } = state;
  const plot = width - GUTTER;
  pen.fillStyle = colours.line;
  for (const time of ticks(...view, Math.max(plot / 110, 2)).values)
    pen.fillRect(GUTTER + (plot * (time - view[0])) / (view[1] - view[0]), 0, 0.6, height);
  pen.save();
  pen.translate(0, -scroll);
  for (const row of rows.filter(({ top }) => top > scroll - 40 && top < scroll + height)) {
    pen.fillStyle = row.kind === "group" ? colours.page : colours.line;
    if (row.title) pen.fillRect(0, row.top, width, row.kind === "group" ? row.height : 0.6);
    if (row.lane) drawLane(pen, row, state.labels, view, width);
    if (row.series) {
      const box = {
        left: GUTTER,
        top: row.top + 3,
        width: plot,
        height: row.height - 4,
        most: row.series.top,
      };
      drawSeries(pen, row.series, view, box, colours.accent);
      pen.fillStyle = colours.faint;
      pen.fillText(`0 to ${row.series.show(row.series.top)}`, 20, row.top + 25);
    }
    pen.fillStyle = colours.text;
    const [indent, room] = row.kind === "group" ? [10, width - 20] : [20, GUTTER - 24];
    fitText(pen, row.title, indent, row.top + (row.series ? 11 : row.height / 2 + 1), room);
  }
  if (state.picked) drawLinks(pen, state, width, colours);
  pen.restore();
  pen.fillStyle = colours.card;
  pen.fillRect(0, 0, width, AXIS_HEIGHT);
  drawTimeAxis(pen, view, GUTTER, plot, AXIS_HEIGHT / 2, colours);
  pen.fillText(`${duration(view[1] - view[0])} in view`, 10, AXIS_HEIGHT / 2);
  if (state.band) {
    Object.assign(pen, { fillStyle: colours.accent, globalAlpha: 0.2 });
    pen.fillRect(state.band[0], 0, state.band[1] - state.band[0], height);
  }
}
