const ENDPOINT = new URL("../graphql", location.href);
const SHOWN_EVENTS = 200;
const INTROSPECTION = `{ __schema {
  query: queryType { name } mutation: mutationType { name } subscription: subscriptionType { name }
  types {
    name kind description enumValues { name description } inputFields { ...Value }
    fields { name description type { ...Type } args { ...Value } }
  }
} }
fragment Value on __InputValue { name description defaultValue type { ...Type } }
fragment Type on __Type { kind name ${"ofType { kind name ".repeat(7)}${"}".repeat(7)} }`;

let schema = null;
let stop = () => {};

const named = (type) => (type.ofType ? named(type.ofType) : type);
const typeCalled = (name) => schema.types.find((type) => type.name === name);
const isRequired = (value) => value.type.kind === "NON_NULL" && value.defaultValue === null;

function typeText(type) {
  if (type.kind === "NON_NULL") return `${typeText(type.ofType)}!`;
  return type.kind === "LIST" ? `[${typeText(type.ofType)}]` : type.name;
}

async function loadSchema() {
  const response = await send(ENDPOINT, "POST", JSON.stringify({ query: INTROSPECTION }));
  schema = (await jsonOf(response)).data.__schema;
  showRoots();
}

function showRoots() {
  if (!schema) return;
  const wanted = byId("search").value.trim().toLowerCase();
  byId("docs").replaceChildren();
  for (const kind of ["query", "mutation", "subscription"].filter((kind) => schema[kind])) {
    const fields = typeCalled(schema[kind].name).fields.filter((field) => field.name.toLowerCase().includes(wanted));
    const entries = fields.map((field) => entry(field, link(field.name, () => writeExample(kind, field))));
    byId("docs").append(element("h2", {}, schema[kind].name), ...entries);
  }
}

function showType(name) {
  const type = typeCalled(name);
  const members = type.fields ?? type.inputFields ?? type.enumValues ?? [];
  byId("docs").replaceChildren(
    element("div", { className: "entry" }, link("Back to all fields", showRoots)),
    element("h2", {}, name),
    note(type.description),
    ...members.map((member) => entry(member, member.name)),
  );
}

function signature(member, title) {
  const type = member.type ? [": ", link(typeText(member.type), () => showType(named(member.type).name))] : [];
  return element("code", {}, title, ...type, member.defaultValue ? ` = ${member.defaultValue}` : "");
}

function entry(member, title) {
  const parameters = (member.args ?? []).map((argument) =>
    element("p", {}, "· ", signature(argument, argument.name), argument.description ? ` ${argument.description}` : ""),
  );
  return element("div", { className: "entry" }, signature(member, title), note(member.description), ...parameters);
}

function exampleValue(type) {
  if (type.kind === "NON_NULL") return exampleValue(type.ofType);
  if (type.kind === "LIST") return [exampleValue(type.ofType)];
  const { inputFields, enumValues } = typeCalled(type.name);
  if (inputFields) return exampleValues(inputFields.filter(isRequired));
  if (enumValues) return enumValues[0].name;
  return { Int: 0, Long: 0, Float: 0, Boolean: false }[type.name] ?? "";
}

const exampleValues = (values) => Object.fromEntries(values.map((value) => [value.name, exampleValue(value.type)]));

// The scalar fields, or for a page, which has none, those one level further in.
function exampleSelection(type, indent) {
  const fields = typeCalled(named(type).name).fields;
  if (!fields) return "";
  let lines = fields.filter((field) => named(field.type).kind !== "OBJECT").map((field) => field.name);
  if (!lines.length && indent.length < 4) {
    lines = fields.map((field) => field.name + exampleSelection(field.type, `${indent}  `));
  }
  if (!lines.length) lines = ["__typename"];
  return ` {\n${lines.map((line) => `${indent}  ${line}\n`).join("")}${indent}}`;
}

function writeExample(kind, field) {
  const required = field.args.filter(isRequired);
  const listed = (write) => (required.length ? `(${required.map(write).join(", ")})` : "");
  const declared = listed((argument) => `$${argument.name}: ${typeText(argument.type)}`);
  const passed = listed((argument) => `${argument.name}: $${argument.name}`);
  const selection = exampleSelection(field.type, "  ");
  byId("query").value = `${kind} ${field.name}${declared} {\n  ${field.name}${passed}${selection}\n}\n`;
  byId("variables").value = required.length ? JSON.stringify(exampleValues(required), null, 2) : "";
  listOperations();
}

// The kind and name of each operation in the editor, from the words that stand outside all brackets.
function operations() {
  const tokens = byId("query").value.match(/"""[^]*?"""|"(?:\\.|[^"\\\n])*"|#.*|@?\w+|[{}()]/g) ?? [];
  const found = [];
  let words = [];
  let depth = 0;
  for (const token of tokens) {
    if (token === "{" && depth === 0) {
      if (words[0] !== "fragment") found.push({ kind: words[0] ?? "query", name: words[1] ?? "" });
      words = [];
    }
    if (token === "{" || token === "(") depth += 1;
    else if (token === "}" || token === ")") depth -= 1;
    else if (depth === 0 && /^\w/.test(token)) words.push(token);
  }
  return found;
}

function listOperations() {
  const menu = byId("operation");
  const chosen = menu.value;
  menu.replaceChildren(...operations().map(({ name }) => new Option(name, name, false, name === chosen)));
  menu.hidden = menu.length < 2;
}

async function run() {
  stop();
  listOperations();
  const operation = operations()[byId("operation").selectedIndex];
  const query = JSON.stringify(byId("query").value);
  const name = JSON.stringify(operation?.name ?? "");
  // The variables go as they were typed, so that long numbers keep their digits.
  const payload = `{"query": ${query}, "operationName": ${name}, "variables": ${objectText("variables")}}`;
  if (operation?.kind === "subscription") return subscribe(payload);
  const request = new AbortController();
  stop = () => request.abort();
  await showResponse(send(ENDPOINT, "POST", payload, request.signal));
}

function subscribe(payload) {
  const headers = givenHeaders();
  const socket = new WebSocket(ENDPOINT.href.replace(/^http/, "ws"), "graphql-transport-ws");
  const result = byId("result");
  let count = 0;
  const end = (status) => {
    socket.onclose = null;
    socket.close();
    stop = () => {};
    byId("stop").disabled = true;
    byId("status").textContent = status;
  };
  stop = () => end("Stopped");
  byId("stop").disabled = false;
  result.textContent = "";
  socket.onopen = () => socket.send(JSON.stringify({ type: "connection_init", payload: headers }));
  socket.onclose = (event) => end(`Closed: ${event.reason || event.code}`);
  socket.onmessage = ({ data }) => {
    const { type } = JSON.parse(data);
    if (type === "connection_ack") {
      socket.send(`{"type": "subscribe", "id": "1", "payload": ${payload}}`);
      socket.send('{"type": "ping"}'); // The pong comes once the subscription is in place.
    } else if (type === "pong") {
      byId("status").textContent = "Listening";
    } else if (type === "complete") {
      end("Ended");
    } else {
      count += 1;
      result.prepend(`${indented(data)}\n`);
      if (count > SHOWN_EVENTS) result.lastChild.remove();
      byId("status").textContent = `Listening: ${count} received, newest first`;
      if (type === "error") end("Failed");
    }
  };
}

byId("search").oninput = showRoots;
byId("query").oninput = listOperations;
byId("stop").onclick = () => stop();
start(loadSchema, run);
