// Making elements. Text from a capture enters the page only here, and only as text.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style")
      for (const [key, setting] of Object.entries(value)) node.style.setProperty(key, setting);
    else if (name === "tip") explain(node, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

function el(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function hint(...text) {
  return el("p", { class: "hint" }, text);
}

function card(title, content, { controls = [], wide = false } = {}) {
  return el(
    "div",
    { class: wide ? "card wide" : "card" },
    el("div", { class: "bar" }, el("h3", {}, title), controls),
    content,
  );
}

function heading(title, ...controls) {
  return el("div", { class: "bar" }, el("h2", {}, title), controls);
}

function chooser(label, titles, chosen, onChoice) {
  const options = titles.map((title, at) => el("option", { selected: at === chosen ? "" : null }, title));
  return el(
    "select",
    { "aria-label": label, onchange: (event) => onChoice(event.target.selectedIndex) },
    options,
  );
}

function showTip(event, text) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = "0";
  const [x, y] = [event.clientX + 14, event.clientY + 16];
  tip.style.left = `${Math.max(Math.min(x, innerWidth - tip.offsetWidth - 20), 0)}px`;
  tip.style.top = `${y + tip.offsetHeight > innerHeight ? y - tip.offsetHeight - 28 : y}px`;
}

// The text may be a function of the pointer's event.
function explain(node, text) {
  node.addEventListener("pointermove", (event) =>
    showTip(event, typeof text === "function" ? text(event) : text),
  );
  node.addEventListener("pointerleave", (event) => showTip(event, ""));
}

// Runs the action for the key, if there is one.
function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    const action = actions[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
}

// What views/html/document.py packed under this name, or undefined.
async function unpack(name, position = 0) {
  const holder = document.querySelectorAll(`script[data-name="${name}"]`)[position];
  if (!holder) return undefined;
  const text = atob(holder.textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}
