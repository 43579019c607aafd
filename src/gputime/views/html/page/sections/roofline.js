// A kernel's place under the roofs of DRAM and of its kind of arithmetic, among the kernels of that kind.

function decades(values, show, title) {
  const [low, high] = [Math.floor, Math.ceil].map((round, up) =>
    round(Math.log10((up ? Math.max : Math.min)(...values))),
  );
  const step = Math.ceil((high - low) / 7) || 1;
  const marks = Array.from({ length: (high - low) / step + 1 }, (_, at) => 10 ** (low + at * step));
  return { from: 10 ** low, to: 10 ** high, ticks: marks, show, title, log: true };
}

function rooflineCard(kernel, kernels, onPick) {
  const own = kernel.roofline;
  if (!own) return null;
  const peers = kernels.filter((other) => other.roofline?.kind === own.kind).slice(0, 500);
  const places = [own, ...peers.map((peer) => peer.roofline)];
  const [peak, dram] = [own.peak_flops_per_s, own.peak_bytes_per_s];
  const ridge =
    peak && dram ? [peak / dram / 10, (peak / dram) * 10] : [own.flops_per_byte / 3, own.flops_per_byte * 3];
  const across = decades(
    [...places.map((place) => place.flops_per_byte), ...ridge],
    (value) => (value < 1 ? ratio(value) : quantity(value)),
    "FLOP a byte of DRAM traffic",
  );
  const up = decades(
    [...places.map((place) => place.flops_per_s / 1.5), 1.5 * (peak ?? own.flops_per_s * 3)],
    flopRate,
    `${own.kind} operations`,
  );
  const ceiling = (intensity) => Math.min(peak ?? up.to, dram ? dram * intensity : Infinity);
  const describe = (place) => `${flopRate(place.flops_per_s)} at ${ratio(place.flops_per_byte)} FLOP a byte`;
  const draw = (x, y) => {
    const first = dram ? Math.max(across.from, up.from / dram) : across.from;
    const knee = dram ? Math.min((peak ?? up.to) / dram, across.to) : first;
    const corners = peak ? [first, knee, across.to] : dram ? [first, knee] : [];
    return [
      svg("polyline", { class: "roof", points: corners.map((at) => `${x(at)},${y(ceiling(at))}`).join(" ") }),
      peak &&
        svg("text", { x: x(across.to), y: y(peak) - 5, "text-anchor": "end" }, `peak ${flopRate(peak)}`),
      dram &&
        svg(
          "text",
          { x: x(knee) - 12, y: y(ceiling(knee)) + 2, "text-anchor": "end" },
          `DRAM ${bandwidth(dram)}`,
        ),
      peers.map((peer) => {
        const centre = { cx: x(peer.roofline.flops_per_byte), cy: y(peer.roofline.flops_per_s) };
        return svg("circle", {
          class: "other",
          ...centre,
          r: 4,
          tip: `${peer.name}\n${describe(peer.roofline)}`,
          onclick: () => onPick(peer),
        });
      }),
      presentPoint(x(own.flops_per_byte), y(own.flops_per_s)),
    ];
  };
  const reached =
    peak && dram ? `: ${percent(own.flops_per_s / ceiling(own.flops_per_byte))} of its roof` : "";
  const sparse = own.kind.startsWith("tensor") ? " The GPU may state its tensor peak with sparsity." : "";
  const words = `${describe(own)}${reached}.${sparse}`;
  return card(
    "Roofline",
    [
      chart(words, across, up, draw, { width: 620, height: 250, left: 78 }),
      hint(`The large point: ${words}`),
    ],
    { wide: true },
  );
}
