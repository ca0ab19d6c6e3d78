// Chooses what the graph shows. A focus is a data object's id, `action:id`, or `id.column`.
const keyOf = (node) => (node.kind === "action" ? `action:${node.id}` : node.id);
const hrefOf = (key) => `#${encodeURIComponent(key).replace("%3A", ":")}`;
const nodes = new Map(graphData.nodes.map((node) => [keyOf(node), node]));
const links = graphData.links.map(([source, target, bends]) => (
  { source: keyOf(graphData.nodes[source]), target: keyOf(graphData.nodes[target]), bends }));
const WAYS = { upstream: ["target", "source"], downstream: ["source", "target"] };

function split(key) {
  const dot = key.indexOf(".");
  return dot < 0 ? [key] : [key.slice(0, dot), key.slice(dot + 1)];
}

function walk(edges, start, direction, depth) {
  const [near, far] = WAYS[direction], seen = new Set([start]), found = [];
  // From a data object, only the edges to other data objects lead on.
  const next = Map.groupBy(edges.filter((edge) => (edge.kind ?? "data") === "data" || edge[near].includes(".")), (edge) => edge[near]);
  for (let level = [start]; level.length && depth-- > 0;) {
    const step = level.flatMap((key) => next.get(key) ?? []);
    level = step.map((edge) => edge[far]).filter((key) => !seen.has(key) && seen.add(key));
    step.forEach((edge) => found.push(edge));
  }
  return found;
}

function drawElements(canvas, focus, shown, hrefFor) {
  const keys = focus ? [focus, ...shown.flatMap((link) => [link.source, link.target])] : [...nodes.keys()];
  const boxes = new Map(keys.map((key) => [key, { ...nodes.get(key), href: hrefFor(key), isFocus: key === focus }]));
  canvas.draw([...boxes.values()], shown.map(({ source, target, bends }) => ({
    from: boxes.get(source), to: boxes.get(target), bends: bends.map(([layer, row]) => ({ layer, row, width: 0, height: 0 })),
  })), !focus);
}

function drawColumns(canvas, focus, edges) {
  const keys = new Set([focus, ...edges.flatMap((edge) => [edge.source, edge.target])]);
  const boxes = new Map([...new Set([...keys].map((key) => split(key)[0]))].map((id) => [id, {
    ...nodes.get(id),
    href: hrefOf(id),
    columns: columnsOf(id).map((name) => [name, `${id}.${name}`]).filter(([, key]) => keys.has(key))
      .map(([name, key]) => ({ name, href: hrefOf(key), isFocus: key === focus })),
  }]));
  const pair = (edge) => `${split(edge.source)[0]} ${split(edge.target)[0]}`;
  const joined = new Set(edges.filter((edge) => edge.kind !== "data").map(pair));
  const shown = edges.filter((edge) => edge.kind !== "data" || !joined.has(pair(edge)));
  canvas.draw([...boxes.values()], shown.map(({ source, target, action, kind }) => {
    const [from, fromColumn] = split(source), [to, toColumn] = split(target);
    return { from: boxes.get(from), to: boxes.get(to), fromColumn, toColumn, kind, title: action, bends: [] };
  }), false);
}

const columnsOf = (id) => (Object.hasOwn(columnsData.names, id) ? columnsData.names[id] : []);

// A step goes through an action to the next data object.
function around(focus, directions, steps) {
  const depth = 2 * steps - (focus.startsWith("action:") ? 1 : 0);
  return Object.fromEntries(directions.map((direction) => [direction, walk(links, focus, direction, depth)]));
}

function describe(panel, focus, { upstream = [], downstream = [] }) {
  const [id, column] = split(focus), node = nodes.get(id), roles = (key) => (key.includes(".") && columnsData.roles[key]) || [];
  function list(title, className, edges, end) {
    const keys = [...new Set(edges.map((edge) => edge[end]))].filter((key) => !key.startsWith("action:"));
    const link = (key) => make("a", { href: hrefOf(key) }, key, " ", make("small", {}, roles(key).join(", ")));
    return keys.length ? [make("h3", className ? { className } : {}, `${title} (${keys.length})`), ...keys.map(link)] : [];
  }
  const of = (edges, kind) => edges.filter((edge) => edge.kind === kind);
  const direct = new Set(downstream.filter((edge) => edge.kind !== "data").map((edge) => edge.target));
  const lists = column ? [
    list("Comes from", "value", of(upstream, "value"), "source"),
    list("May come from, not traced", "unknown", of(upstream, "unknown"), "source"),
    list("A change would touch", "value", of(downstream, "value"), "target"),
    list("It decides the rows of", "rows", of(downstream, "rows"), "target"),
    list("Named, and so needed, for", "named", of(downstream, "named"), "target"),
    list("May touch, not traced", "unknown", of(downstream, "unknown"), "target"),
    list("Further downstream", "", downstream.filter((edge) => !direct.has(edge.target)), "target"),
  ] : [list("Comes from", "", upstream, "source"), list("Feeds", "", downstream, "target")];
  panel.replaceChildren(make("h2", {}, column ?? node.id), make("small", {}, column ? roles(focus).join(", ") : node.note),
    make("a", { href: root + node.url }, `Open ${node.id}`), ...lists.flat());
}

// What a user may mean by a name. The closest kind of match that finds anything counts.
function matches(typed) {
  const columns = Object.entries(columnsData.names).flatMap(([id, names]) => names.map((name) => `${id}.${name}`));
  const keys = [...nodes.keys(), ...columns], wanted = fold(typed);
  const tests = [
    (key) => key === typed,
    (key) => fold(key) === wanted || fold(key) === `action:${wanted}`,
    (key) => fold(split(key)[1] ?? "") === wanted,
    (key) => fold(split(key).at(-1)).includes(wanted),
  ];
  return tests.map((test) => keys.filter(test)).find((found) => found.length) ?? [];
}

function setUpExplorer(frame, form, panel) {
  const canvas = new Canvas(frame, true), { focus: input, column: picker, direction, depth } = form.elements;
  const edges = columnsData.edges.map(([source, target, action, kind]) => ({ source, target, action, kind }));
  const notice = form.querySelector("#notice");

  function show() {
    const wanted = new URLSearchParams(`focus=${location.hash.slice(1)}`).get("focus"), [id, name] = split(wanted);
    const column = columnsOf(id).includes(name) && name, focus = column ? wanted : nodes.has(id) ? id : "";
    const directions = direction.value ? [direction.value] : Object.keys(WAYS), steps = Number(depth.value) || Infinity;
    const walks = column ? Object.fromEntries(directions.map((way) => [way, walk(edges, focus, way, steps)])) : around(focus, directions, steps);
    input.value = focus && id;
    notice.hidden = true;
    picker.replaceChildren(new Option("All columns", ""), ...columnsOf(id).map((one) => new Option(one, one, false, one === column)));
    picker.dataset.owner = id;
    picker.disabled = !columnsOf(id).length;
    panel.hidden = direction.disabled = depth.disabled = !focus;
    if (focus) describe(panel, focus, walks);
    if (column) drawColumns(canvas, focus, Object.values(walks).flat());
    else drawElements(canvas, focus, focus ? Object.values(walks).flat() : links, hrefOf);
    canvas.fit(0.7);
  }

  form.querySelector("datalist").append(...[...nodes.keys()].map((key) => new Option("", key)));
  input.onchange = () => {
    const typed = input.value.trim(), keys = typed ? matches(typed) : [""];
    if (keys.length === 1) {
      location.hash = hrefOf(keys[0]);
      return show();
    }
    notice.replaceChildren(keys.length ? `Which "${typed}"? ` : `No data object, action or column is named like "${typed}".`,
      ...keys.map((key) => make("a", { href: hrefOf(key) }, key)));
    notice.hidden = false;
  };
  picker.onchange = () => { location.hash = hrefOf([picker.dataset.owner, picker.value].filter(Boolean).join(".")); };
  direction.onchange = depth.onchange = window.onhashchange = show;
  form.onsubmit = (event) => event.preventDefault();
  show();
}

function setUpPreview(frame) {
  const canvas = new Canvas(frame, false), { focus, depth } = frame.dataset;
  const shown = focus ? Object.values(around(focus, Object.keys(WAYS), Number(depth))).flat() : links;
  drawElements(canvas, focus, shown, (key) => root + nodes.get(key).url);
  const scale = Math.max(0.6, Math.min(1, frame.clientWidth / canvas.width));
  frame.style.height = `${Math.min(420, canvas.height * scale + 100)}px`;
  canvas.fit(0.6);
}

const graph = document.querySelector(".graph"), view = document.querySelector("#view");
if (view) setUpExplorer(graph, view, document.querySelector("#panel"));
else setUpPreview(graph);
