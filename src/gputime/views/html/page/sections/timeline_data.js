// The timeline's lanes, from what views/html/timeline.py packed.

const NOUNS = { launches: "launch", copies: "copy", calls: "call", ranges: "range" };

// Bars in order of their starts. `reach` is the last stop so far, and `busyBefore` adds up their events' times.
class Lane {
  constructor(track, parts) {
    this.track = track;
    for (const name of Object.keys(parts[0])) {
      this[name] = new parts[0][name].constructor(sum(parts.map((part) => part.starts.length)));
      parts.reduce((at, part) => (this[name].set(part[name], at), at + part.starts.length), 0);
    }
    this.length = this.starts.length;
    this.reach = new Float64Array(this.length);
    this.busyBefore = new Float64Array(this.length + 1);
    for (let at = 0, reach = 0; at < this.length; at++) {
      this.reach[at] = reach = Math.max(reach, this.stops[at]);
      this.busyBefore[at + 1] = this.busyBefore[at] + this.busy[at];
    }
    delete this.busy;
  }

  busyOf(at) {
    return this.busyBefore[at + 1] - this.busyBefore[at];
  }

  // The bar that is nearest to a time.
  nearest(time) {
    const after = Math.min(firstAbove(this.reach, time), this.length - 1);
    return after > 0 && time - this.reach[after - 1] < this.starts[after] - time ? after - 1 : after;
  }
}

function unpackBars({ gaps, lengths, labels, link_steps, merged_steps, counts, busy }) {
  const times = () => new Float64Array(gaps.length);
  const bars = {
    starts: times(),
    stops: times(),
    links: times(),
    busy: Float64Array.from(lengths),
    labels: Uint32Array.from(labels),
    counts: new Uint32Array(gaps.length).fill(1),
  };
  merged_steps.reduce((before, step, number) => {
    bars.counts[before + step] = counts[number];
    bars.busy[before + step] = busy[number];
    return before + step;
  }, 0);
  for (let at = 0, stop = 0, link = 0, single = 0; at < gaps.length; at++) {
    bars.stops[at] = stop = (bars.starts[at] = stop + gaps[at]) + lengths[at];
    if (bars.counts[at] === 1) bars.links[at] = link += link_steps[single++];
  }
  return bars;
}

async function unpackTimeline() {
  const { tracks, labels, thinned } = await unpack("timeline");
  const parts = tracks.map(() => []);
  for (let number = 0, packed; (packed = await unpack("bars", number)); number++) {
    const [columns, { runs }] = [Object.entries(unpackBars(packed)), packed];
    runs.reduce((first, [track, lane, count]) => {
      const part = columns.map(([name, column]) => [name, column.subarray(first, first + count)]);
      (parts[track][lane] ??= []).push(Object.fromEntries(part));
      return first + count;
    }, 0);
  }
  tracks.forEach(
    (track, at) => (track.lanes = parts[at].filter(Boolean).map((ofLane) => new Lane(track, ofLane))),
  );
  tracks.sort((one, other) => one.order.map((key, at) => key - other.order[at]).find(Boolean) ?? 0);
  const named = labels.map(([name, kind, symbol, details]) => ({ name, kind, symbol, details }));
  return { tracks, labels: named, thinned, lanes: tracks.flatMap((track) => track.lanes) };
}

// The calls that started this work, or the work that this call started.
function linkedBars(lanes, { lane, at }) {
  const [link, isCall, found] = [lane.links[at], lane.track.table === "calls", []];
  for (const other of link ? lanes : []) {
    if ((other.track.table === "calls") === isCall) continue;
    for (let position = -1; (position = other.links.indexOf(link, position + 1)) >= 0;)
      found.push({ lane: other, at: position });
  }
  return found.sort((one, other) => one.lane.starts[one.at] - other.lane.starts[other.at]);
}

function describeBar(labels, { lane, at }) {
  const [label, count, start, length] = [
    labels[lane.labels[at]],
    lane.counts[at],
    lane.starts[at],
    lane.stops[at] - lane.starts[at],
  ];
  const when = `${duration(length)} from ${moment(start)}`;
  if (count > 1) {
    const together = `${duration(lane.busyOf(at))} in all, within ${when}. The longest: ${label.name}`;
    return `${whole(count)} ${lane.track.table} in one bar\n${together}`;
  }
  const details = label.details.map(([key, value]) =>
    key.endsWith("bytes") ? `${size(value)} ${key.slice(0, -6)}`.trim() : `${key.replace("_", " ")} ${value}`,
  );
  return `${label.name}\n${[when, ...details].join(" · ")}`;
}

function describeTrack({ title, table, lanes }) {
  const [events, busy] = [
    sum(lanes.map((lane) => sum(lane.counts))),
    sum(lanes.map((lane) => lane.busyBefore[lane.length])),
  ];
  return `${title}\n${counted(events, NOUNS[table], table)}, ${duration(busy)} in all`;
}
