// Colours, and canvases that follow the theme and their size.

// Paul Tol's "light" scheme, which stays distinct under colour blindness and takes dark text.
const PALETTE = ["#77aadd", "#ee8866", "#eedd88", "#44bb99", "#ffaabb", "#99ddff", "#bbcc33", "#aaaa00"];
const NEUTRAL = "#b9c0ca";
const ON_PALETTE = "#14181f";

function colourFor(name) {
  let hash = 0;
  for (let at = 0; at < Math.min(name.length, 200); at++) hash = (hash * 31 + name.charCodeAt(at)) % 1000003;
  return PALETTE[hash % PALETTE.length];
}

const heatColour = (share) => `color-mix(in oklab, var(--hot) ${Math.round(100 * share)}%, var(--cold))`;
const heatLegend = (low, high) => [low, el("span", { class: "scale" }), high];

// A canvas cannot read the style's variables.
function theme() {
  const probe = document.body.appendChild(el("i"));
  const colours = ["card", "page", "line", "text", "faint", "accent", "hot"].map((name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  });
  probe.remove();
  return Object.fromEntries(colours);
}

function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const style = document.documentElement.style;
  const announce = () => dispatchEvent(new Event("theme"));
  system.addEventListener("change", announce);
  const onclick = () => {
    style.colorScheme = (style.colorScheme ? style.colorScheme === "dark" : system.matches)
      ? "light"
      : "dark";
    announce();
  };
  return el("button", { onclick }, "Light / dark");
}

// Gives a function that has the canvas drawn again before the next frame.
function keepDrawn(canvas, draw) {
  let colours = theme();
  let waiting = false;
  const now = () => {
    waiting = false;
    const [width, height, pen] = [canvas.clientWidth, canvas.clientHeight, canvas.getContext("2d")];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11.5px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";
    if (width) draw(pen, width, height, colours);
  };
  new ResizeObserver(now).observe(canvas);
  addEventListener("theme", () => ((colours = theme()), now()));
  return () => (waiting ||= Boolean(requestAnimationFrame(now)));
}
