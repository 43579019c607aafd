// The cards of one kernel.

function durationsCard({ durations, calls, min_ns, median_ns, p95_ns, max_ns }, keepsTiming) {
  if (min_ns == null) return null;
  const [low, high] = [Math.max(min_ns, 1), Math.max(max_ns, 1)];
  const edge = (at) => low * (high / low) ** (at / durations.length);
  const show = high < 1.05 * low ? fineDuration : duration;
  const bins = durations.map((value, at) => ({
    ...(low === high ? { from: 15, to: 17 } : { from: at, to: at + 1 }),
    value,
    tip: `${counted(value, "launch", "launches")}\n${show(edge(at))} to ${show(edge(at + 1))}`,
  }));
  const across = {
    from: 0,
    to: durations.length,
    ticks: (low === high ? [0.5] : [0, 0.5, 1]).map((share) => share * durations.length),
    show: (at) => show(Math.round(edge(at))),
    title: "time of a launch, on a log scale",
  };
  const figures = `${counted(calls, "launch", "launches")}: median ${duration(median_ns)}, 95% within ${duration(p95_ns)}.`;
  const title = keepsTiming ? "Durations" : "Durations under the counters";
  return card(title, [
    barChart(figures, across, countAxis("launches", greatest(durations)), bins),
    hint(figures),
  ]);
}

const DEMANDS = {
  threads: { title: "block size", axis: "threads a block", unit: "threads", show: whole, step: 256 },
  registers: { title: "registers", axis: "registers a thread", unit: "registers", show: whole, step: 64 },
  shared_bytes: { title: "shared memory", axis: "shared memory a block", show: size, step: 65536 },
};

function occupancyCards({ curves, occupancy }) {
  return Object.entries(curves ?? {}).map(([name, { now, points }]) => {
    const [{ title, axis, show, step, unit = "" }, last] = [DEMANDS[name], points.at(-1)[0]];
    const apart = last > step ? step : step / 4;
    const marks = Array.from({ length: last / apart + 1 }, (_, at) => at * apart);
    const present = `Now ${percent(occupancy)}, at ${show(now)} ${unit}`.trim() + ".";
    const draw = (x, y) => [
      // A demand between two steps is rounded up.
      svg("path", {
        class: "curve",
        d: points
          .map(([value, share], at) => (at ? `V${y(share)}H${x(value)}` : `M${x(value)} ${y(share)}`))
          .join(""),
      }),
      points.map(([value, share]) =>
        svg("circle", {
          cx: x(value),
          cy: y(share),
          r: 5,
          fill: "transparent",
          tip: `${show(value)}: ${percent(share)}`,
        }),
      ),
      presentPoint(x(now), y(occupancy)),
    ];
    const across = { from: 0, to: last, ticks: marks, show, title: axis };
    return card(`Occupancy by ${title}`, [
      chart(`Occupancy against ${axis}`, across, shareAxis("theoretical"), draw),
      hint(present),
    ]);
  });
}

function shapesCard({ shapes, shape_count }) {
  const sides = (key, title) => ({ key, title, of: (shape) => shape[key]?.join(" × ") });
  const columns = [
    sides("grid", "Grid"),
    sides("block", "Block"),
    { ...sides("threads", "Threads"), of: (shape) => (shape.grid ? null : shape.threads.join(" × ")) },
    { key: "calls", title: "Calls", show: whole },
    { key: "mean_ns", title: "Each", of: meanTime, show: duration },
    { key: "local_bytes", title: "Local", of: (shape) => shape.local_bytes || null, show: size },
    ...RESOURCE_COLUMNS,
  ];
  const note =
    shape_count > shapes.length && `The ${shapes.length} of ${whole(shape_count)} that took most time.`;
  return tableCard("Launch shapes", columns, shapes, { wide: true, note });
}

function figuresCard(title, figures, note, wide = false) {
  const columns = [
    { key: "name", title: "Name", tip: (row) => row.meaning },
    { key: "value", title: "Value", show: (value, row) => inUnit(row.unit)(value) },
    { key: "meaning", title: "Meaning" },
  ];
  const known = figures.filter(({ value }) => value != null);
  return known.length > 0 && tableCard(title, columns, known, { note, wide });
}

function counterCards({ metrics, measured_launches, calls, sampled, instructions }, report) {
  const measured = Object.entries(metrics).map(([name, value]) => {
    const [unit, meaning] = report.metrics[name];
    return { name, value, unit, meaning };
  });
  const units = {
    sm_activity: "fraction",
    achieved_occupancy: "fraction",
    ipc: "ratio",
    tensor_use: "fraction",
    dram_use: "fraction",
  };
  const { launches, calls: ofCalls, ...counts } = instructions ?? {};
  const exact = Object.entries(counts).filter(([name]) => !name.endsWith("all_launches"));
  return [
    figuresCard(
      "Counters",
      measured,
      `Means a launch, ${report.provenance.metrics} in ${whole(measured_launches)} of ${whole(calls)}.`,
      true,
    ),
    sampled &&
      figuresCard(
        "Sampled counters",
        Object.entries(units).map(([name, unit]) => ({ name, unit, value: sampled[name] })),
        `From ${counted(sampled.samples, "sample")} that lie wholly inside its launches.`,
      ),
    instructions &&
      figuresCard(
        "Instruction counts",
        exact.map(([name, value]) => ({ name, value, unit: "count" })),
        `Summed over ${whole(launches)} of ${counted(ofCalls, "launch", "launches")}.`,
      ),
  ];
}

function smCard({ sms }) {
  const maps = Object.entries(sms).map(([name, { least, mean, most, bounds }]) => {
    const [title, show, top] =
      name === "activity" ? ["Cycles with work", percent, 1] : ["Warp instructions", quantity, most || 1];
    const cell = ([low, high], at) =>
      el("i", {
        style: {
          background: `linear-gradient(135deg, ${heatColour(high / top)} 50%, ${heatColour(low / top)} 0)`,
        },
        tip: `Number ${at + 1} of ${bounds.length} by ${title.toLowerCase()}\n${show(low) === show(high) ? "" : `${show(low)} to `}${show(high)}`,
      });
    const figures = `${title}: least ${show(least)}, mean ${show(mean)}, most ${show(most)}`;
    return el(
      "div",
      {},
      hint(figures),
      el("div", { class: "sms", role: "img", "aria-label": figures }, bounds.map(cell)),
      hint(heatLegend(show(0), show(top))),
    );
  });
  const how =
    "A cell is an SM, the busiest first. The GPU reports only the three figures; a cell's halves are the bounds that follow from them.";
  return maps.length > 0 && card("SMs", [el("div", { class: "grid" }, maps), hint(how)], { wide: true });
}

function sharesCard(title, head, rows, measure, note) {
  const total = sum(rows.map((row) => row.count));
  const columns = [
    { key: "name", title: head, tip: (row) => row.name },
    { key: "class", title: "Class" },
    { key: "share", title: "Share", of: (row) => row.count / total, show: percent, meter: 1 },
    {
      key: measure,
      title: measure === "samples" ? "Samples" : "Warp instr.",
      of: (row) => row.count,
      show: quantity,
    },
  ];
  return (
    total > 0 &&
    tableCard(
      title,
      columns,
      rows.sort((one, other) => other.count - one.count),
      { note, wide: true },
    )
  );
}

function opcodeCard(listings, { instructions }) {
  const [measure, rows] = [instructions ? "warp_all_launches" : "samples", new Map()];
  for (const { opcodes } of listings.filter((listing) => listing.opcodes.measure === measure))
    for (const [name, kind, count] of opcodes.counts)
      rows.set(name, { name, class: kind, count: count + (rows.get(name)?.count ?? 0) });
  const note =
    instructions?.launches < instructions?.calls &&
    "Estimated for all launches from those that were counted.";
  return sharesCard("Opcode mix", "Opcode", [...rows.values()], measure, note);
}

const HISTOGRAMS = { active_lanes: "Active lanes", lanes_pred_on: "Lanes not predicated off" };

function histogramCards({ histograms }) {
  return Object.entries(histograms ?? {}).map(([name, counts]) => {
    const [total, last] = [sum(Object.values(counts)), Math.max(32, ...Object.keys(counts))];
    const title =
      HISTOGRAMS[name] ?? name[0].toUpperCase() + name.slice(1).replace("_per_", " a ").replace("_", " ");
    const bins = Object.entries(counts).map(([mean, count]) => ({
      from: mean - 0.5,
      to: Number(mean) + 0.5,
      value: count / total,
      tip: `${title}: ${mean}\n${percent(count / total)}, ${counted(count, "warp instruction")}`,
    }));
    const across = {
      from: -0.5,
      to: last + 0.5,
      ticks: [0, 1, 2, 3, 4].map((at) => (at * last) / 4),
      show: whole,
      title: "an instruction's mean",
    };
    return (
      total > 0 &&
      card(
        title,
        barChart(bins.map((bin) => bin.tip).join("; "), across, shareAxis("of warp instructions"), bins),
      )
    );
  });
}

function kernelDetails(kernel, listings, report, onPick) {
  const notes = [
    kernel.verdict?.message,
    kernel.occupancy_advice,
    ...kernel.findings.map((finding) => finding.message),
  ];
  const tooSmall = `Only the ${whole(report.most_detailed)} kernels that took most time have charts. For this one, add --kernel.`;
  const stalls = (kernel.stalls ?? []).map(([name, count]) => ({ name, count }));
  return [
    heading(kernel.name),
    kernel.full_name !== kernel.name && el("p", { class: "hint signature", tabindex: 0 }, kernel.full_name),
    el(
      "ul",
      { class: "notes" },
      notes.map((note) => note && el("li", { class: "finding" }, note)),
      kernel.unmeasured && el("li", { class: "warning" }, `Not measured. ${kernel.unmeasured}`),
      !kernel.shapes && el("li", { class: "warning" }, tooSmall),
    ),
    el(
      "div",
      { class: "grid" },
      kernel.shapes && [durationsCard(kernel, report.keeps_timing), occupancyCards(kernel)],
      rooflineCard(kernel, report.kernels, onPick),
      kernel.shapes && smCard(kernel),
      opcodeCard(listings, kernel),
      sharesCard("Stalls", "A warp was", stalls, "samples"),
      histogramCards(kernel),
      counterCards(kernel, report),
      kernel.shapes && shapesCard(kernel),
    ),
  ];
}
