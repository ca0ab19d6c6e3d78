let chosen = null;

const schemaOf = (part) => part.schema ?? part.content["application/json"].schema;

async function loadEndpoints() {
  const { paths } = await jsonOf(await send("swagger", "GET"));
  byId("docs").replaceChildren();
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      const endpoint = { ...operation, path, method: method.toUpperCase() };
      const title = link(`${endpoint.method} ${path}`, () => choose(endpoint));
      byId("docs").append(element("div", { className: "entry" }, title, note(operation.description)));
    }
  }
}

// A value with the schema's shape, in which each scalar is the name of its type.
function outline(schema) {
  if (schema.items) return [outline(schema.items)];
  if (!schema.properties) return [schema.format ?? schema.type ?? "any"].flat().join(" or ");
  return Object.fromEntries(Object.entries(schema.properties).map(([name, inner]) => [name, outline(inner)]));
}

const outlineText = (part) => JSON.stringify(outline(schemaOf(part)), null, 2);

function choose(endpoint) {
  chosen = endpoint;
  byId("chosen").textContent = `${endpoint.method} ${endpoint.path}`;
  byId("run").disabled = false;
  const form = byId("form");
  form.replaceChildren();
  for (const parameter of endpoint.parameters) {
    const id = `parameter-${parameter.name}`;
    const schema = schemaOf(parameter);
    form.append(
      element("label", { htmlFor: id }, parameter.name + (parameter.required ? " (required)" : "")),
      element("input", { id, placeholder: schema.default ?? schema.format ?? schema.type ?? "" }),
      note(schema.description),
    );
  }
  if (endpoint.requestBody) {
    const body = element("textarea", { id: "body", rows: 12, value: outlineText(endpoint.requestBody) });
    form.append(element("label", { htmlFor: "body" }, "Body"), body);
  }
  form.append(element("h2", {}, "Shape of the result"), element("pre", {}, outlineText(endpoint.responses["200"])));
}

async function run() {
  let path = chosen.path;
  const query = new URLSearchParams();
  for (const parameter of chosen.parameters) {
    const { value } = byId(`parameter-${parameter.name}`);
    if (parameter.in === "path") path = path.replace(`{${parameter.name}}`, encodeURIComponent(value));
    else if (value) query.set(parameter.name, value);
  }
  await showResponse(send(`${path}?${query}`, chosen.method, chosen.requestBody && objectText("body")));
}

start(loadEndpoints, run);
