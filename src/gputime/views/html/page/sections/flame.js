// The trees of ranges and callers as flame graphs, with the root on top.

const FRAME_HEIGHT = 23;
const FLAME_MEASURES = [
  { key: "gpu_ns", title: "GPU time", show: duration },
  { key: "launches", title: "Launches", show: whole },
  { key: "host_ns", title: "Host time", show: duration },
];

function treeOf({ columns, rows }) {
  const path = [{ name: "all", children: [], depth: -1 }];
  for (const row of rows) {
    const node = { ...Object.fromEntries(columns.map((name, at) => [name, row[at]])), children: [] };
    (node.parent = path[node.depth]).children.push(node);
    path[node.depth + 1] = node;
  }
  for (const { key } of FLAME_MEASURES) path[0][key] = sum(path[0].children.map((child) => child[key]));
  return path[0];
}

function flameCard(packed, isTimed) {
  const [root, sheet] = [treeOf(packed), el("div", { class: "flame" })];
  const measures = FLAME_MEASURES.filter(({ key }) => root[key] > 0 && (isTimed || key === "launches"));
  let [measure, top] = [measures[0], root];

  const frame = (node, left, width) => {
    const figures = measures.map(
      ({ key, title, show }) => `${title} ${show(node[key])} (${percent(node[key] / root[key])})`,
    );
    const onclick = () => {
      top = node;
      draw();
      node.button.focus();
    };
    const background = node === root || node.name.startsWith("(") ? NEUTRAL : colourFor(node.name);
    const style = {
      left: `${100 * left}%`,
      width: `${100 * width}%`,
      top: `${(node.depth + 1) * FRAME_HEIGHT}px`,
      background,
    };
    const attributes = {
      style,
      onclick,
      tip: [node.name, ...figures].join("\n"),
      tabindex: node === top ? 0 : -1,
    };
    node.button = el("button", attributes, `${node.name}  ${measure.show(node[measure.key])}`);
    const go = (other) => other?.button?.isConnected && other.button.focus();
    const beside = (step) => go(node.parent?.children[node.parent.children.indexOf(node) + step]);
    onKeys(node.button, {
      ArrowUp: () => go(node.parent),
      ArrowDown: () => go(node.children[0]),
      ArrowLeft: () => beside(-1),
      ArrowRight: () => beside(1),
    });
    return node;
  };

  const draw = () => {
    const [shown, waiting] = [[], [[top, 0, 1]]];
    for (let node = top.parent; node; node = node.parent) shown.push(frame(node, 0, 1));
    for (const [node, left, width] of waiting) {
      shown.push(frame(node, left, width));
      node.children.sort((one, other) => other[measure.key] - one[measure.key]);
      // Ranges inside one can be open for longer than it is, if they overlap.
      const all = Math.max(node[measure.key], sum(node.children.map((child) => child[measure.key])));
      node.children.reduce((start, child) => {
        const part = (width * child[measure.key]) / all;
        if (part > 0.001) waiting.push([child, start, part]);
        return start + part;
      }, left);
    }
    fill(
      sheet,
      shown.map((node) => node.button),
    );
    sheet.style.height = `${greatest(shown.map((node) => node.depth + 2)) * FRAME_HEIGHT}px`;
  };

  if (!measure) return null;
  draw();
  const controls = [
    chooser(
      "Width",
      measures.map(({ title }) => title),
      0,
      (at) => ((measure = measures[at]), draw()),
    ),
    csvButton(() => [packed.columns, ...packed.rows]),
  ];
  const leftOut = packed.left_out
    ? ` ${whole(packed.left_out)} small ones have no frames, and count in those above them.`
    : "";
  const help = hint(`Click a frame, or move with the arrow keys and press Enter, to widen it.${leftOut}`);
  return card(packed.kind === "range" ? "Ranges" : "Callers", [sheet, help], { controls });
}
