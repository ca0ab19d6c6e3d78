// Draws boxes and links that can be dragged and zoomed. Their layers and order come from the layout in Python.
const HEAD = 46, PILL = 28, LINE = 24, ROW = 68, GAP = 36, MARGIN = 28;
const MARKS = { object: "M12 -11h13v11h-13zM12 -7h13M17 -7v7", action: "M17 -7l-6 8h4l-1 6 6-8h-4z" };

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
const highest = (items, measure) => items.reduce((most, item) => Math.max(most, measure(item)), -Infinity);

const ruler = document.createElement("canvas").getContext("2d");
function textWidth(text, font, family = getComputedStyle(document.body).fontFamily) {
  if (ruler.asked !== font + family) [ruler.font, ruler.asked] = [`${font} ${family}`, font + family];
  return ruler.measureText(text).width;
}

function measure(box) {
  const isAction = box.kind === "action", columns = box.columns ?? [];
  const lines = columns.map((column) => column.name.length * 7.3 - 12);
  box.head = isAction ? PILL : HEAD;
  box.height = box.head + (columns.length && columns.length * LINE + 6);
  box.width = 44 + Math.max(textWidth(box.id, "600 13px") * (isAction ? 0.9 : 1), isAction ? 0 : textWidth(shortened(box.note, 36), "600 13px") * 0.85, ...lines);
}

// Sets `x` and `y`. A part of the graph keeps the order of the whole, and closes the gaps that the rest has left.
function place(boxes, links, isWhole) {
  const bends = links.flatMap((link) => link.bends), byLayer = Map.groupBy([...boxes, ...bends], (item) => item.layer);
  const layers = [...byLayer.keys()].sort((a, b) => a - b).map((key) => byLayer.get(key).sort((a, b) => a.row - b.row));
  let left = 0;
  for (const [at, layer] of layers.entries()) {
    const fan = Math.abs(layer.length - (layers[at + 1] ?? layer).length), width = highest(layer, (item) => item.width);
    for (const item of layer) Object.assign(item, { x: left, width, y: isWhole ? item.row * ROW : 0, near: [] });
    left += width + (boxes[0].columns ? 2 * GAP : GAP) + Math.min(4 * fan, 160);
  }
  if (isWhole) return;
  layers.forEach(closeUp);
  for (const { from, bends, to } of links) {
    [from, ...bends, to].reduce((one, other) => (one.near.push(other), other.near.push(one), other));
  }
  for (let pass = 0; pass < 8; pass++) (pass % 2 ? layers.toReversed() : layers).forEach(closeUp);
}

// Moves each item level with its neighbours. Those that would then overlap move as one.
function closeUp(layer) {
  const groups = [];
  let offset = 0;
  for (const item of layer) {
    item.offset = offset + item.height / 2;
    offset += item.height + 16;
    const wanted = item.near.length ? mean(item.near.map((other) => other.y)) : item.y;
    groups.push({ count: 1, shift: wanted - item.offset });
    while (groups.length > 1 && groups.at(-2).shift > groups.at(-1).shift) {
      const [one, other] = groups.splice(-2), count = one.count + other.count;
      groups.push({ count, shift: (one.shift * one.count + other.shift * other.count) / count });
    }
  }
  const shifts = groups.flatMap((group) => Array(group.count).fill(group.shift));
  layer.forEach((item, at) => { item.y = shifts[at] + item.offset; });
}

function level(box, column) {
  const top = box.y - box.height / 2;
  return column ? top + box.head + (box.columns.findIndex(({ name }) => name === column) + 0.5) * LINE : top + box.head / 2;
}

function drawLink({ from, to, bends, fromColumn, toColumn, kind = "", title }) {
  let x = from.x + from.width, y = level(from, fromColumn), path = `M${x} ${y}`;
  for (const next of [...bends, { x: to.x - 2, y: level(to, toColumn), width: 0 }]) {
    const pull = Math.max((next.x - x) / 2, 20);
    path += `C${x + pull} ${y} ${next.x - pull} ${next.y} ${next.x} ${next.y}` + (next.width ? `h${next.width}` : "");
    [x, y] = [next.x + next.width, next.y];
  }
  return shape("path", { d: path, class: `link ${kind}` }, ...(title ? [shape("title", {}, title)] : []));
}

function drawBox(box) {
  const { kind, width, head, height } = box, isAction = kind === "action";
  const columns = (box.columns ?? []).map(({ name, href, isFocus }, at) => shape(
    "a", { href, class: `column ${isFocus ? "focus" : ""}`, transform: `translate(5 ${head / 2 + at * LINE})` },
    shape("rect", { class: "box", width: width - 10, height: LINE, rx: 5 }),
    shape("text", { x: 8, y: 16 }, name)));
  return shape("g", { transform: `translate(${box.x} ${level(box)})` }, shape(
    "a", { href: box.href, class: `${kind} ${box.isFocus ? "focus" : ""}`, "data-state": box.state },
    shape("title", {}, [box.id, box.note, box.state].filter(Boolean).join("\n")),
    shape("rect", { class: "box", y: -head / 2, width, height, rx: isAction ? PILL / 2 : 8 }),
    shape("path", { class: "mark", d: MARKS[kind] }),
    shape("text", { x: isAction ? 28 : 33, y: isAction ? 4 : -2 }, box.id),
    isAction ? "" : shape("text", { class: "detail", x: 33, y: 13 }, shortened(box.note, 36))), ...columns);
}

class Canvas {
  // One that is part of a longer page leaves the wheel to the page, unless Ctrl is held.
  constructor(frame, ownsWheel) {
    const arrow = shape("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 5.5, markerHeight: 5.5, orient: "auto" },
      shape("path", { d: "M0 0L8 4L0 8z" }));
    const button = (text, ariaLabel, onclick) => make("button", { ariaLabel, onclick }, text);
    this.frame = frame;
    this.scene = shape("g", {});
    this.svg = shape("svg", { "aria-label": "Lineage graph" }, arrow, this.scene);
    frame.append(this.svg, make("div", { className: "tools" },
      button("+", "Zoom in", () => this.zoom(1.4)), button("−", "Zoom out", () => this.zoom(1 / 1.4)), button("Fit", "Fit", () => this.fit(0))));
    this.svg.addEventListener("wheel", (event) => {
      if (!ownsWheel && !event.ctrlKey) return;
      event.preventDefault();
      const { left, top } = frame.getBoundingClientRect();
      this.zoom(Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
    }, { passive: false });
    this.svg.onpointerdown = (event) => { this.grip = { x: event.clientX - this.x, y: event.clientY - this.y }; };
    this.svg.onpointermove = (event) => {
      if (!event.buttons || !this.grip) return;
      const x = event.clientX - this.grip.x, y = event.clientY - this.grip.y;
      if (Math.hypot(x - this.x, y - this.y) > 4) this.svg.setPointerCapture(event.pointerId); // So that it is no click.
      if (this.svg.hasPointerCapture(event.pointerId)) this.move(x, y, this.scale);
    };
    this.svg.ondragstart = (event) => event.preventDefault();
    frame.addEventListener("focusin", ({ target }) => { if (target.matches("svg a:focus-visible")) this.reveal(target); });
  }

  // Brings a node that the keyboard has reached to the middle, unless all of it can be seen.
  reveal(node) {
    this.frame.scrollTo(0, 0);
    const box = node.getBoundingClientRect(), view = this.frame.getBoundingClientRect();
    if (box.left >= view.left && box.right <= view.right && box.top >= view.top && box.bottom <= view.bottom) return;
    this.move(this.x + (view.left + view.right - box.left - box.right) / 2, this.y + (view.top + view.bottom - box.top - box.bottom) / 2, this.scale);
  }

  draw(boxes, links, isWhole) {
    boxes.forEach(measure);
    place(boxes, links, isWhole);
    const items = [...boxes, ...links.flatMap((link) => link.bends)], parts = document.createDocumentFragment();
    this.top = -highest(items, (item) => item.height / 2 - item.y);
    this.width = highest(items, (item) => item.x + item.width);
    this.height = highest(items, (item) => item.y + item.height / 2) - this.top;
    this.centre = boxes.find((box) => box.isFocus || box.columns?.some((column) => column.isFocus));
    for (const link of links) parts.append(drawLink(link));
    for (const box of boxes) parts.append(drawBox(box));
    this.scene.replaceChildren(parts);
  }

  // Rather than shrink past `least`, it shows what lies around the focus.
  fit(least) {
    if (!this.scene.firstChild) return;
    const width = this.frame.clientWidth, height = this.frame.clientHeight;
    const scale = Math.max(least, Math.min(1, (width - 2 * MARGIN) / this.width, (height - 2 * MARGIN) / this.height));
    const start = (room, size, middle) => (size * scale <= room - MARGIN ? (room - size * scale) / 2
      : Math.min(MARGIN, Math.max(room - size * scale - MARGIN, room / 2 - middle * scale)));
    const { x = 0, width: across = 0, y = this.top } = this.centre ?? {};
    this.move(start(width, this.width, x + across / 2), start(height, this.height, y - this.top) - this.top * scale, scale);
  }

  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const scale = Math.min(2.5, Math.max(0.005, this.scale * factor)), ratio = scale / this.scale;
    this.move(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
  }

  move(x, y, scale) {
    Object.assign(this, { x, y, scale });
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.scene.classList.toggle("far", scale < 0.25);
  }
}
