const byId = (id) => document.getElementById(id);

// Children that are strings become text nodes, so names and descriptions are never read as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const link = (text, onclick) => element("button", { className: "link", onclick }, text);
const note = (text) => (text ? element("p", {}, text) : "");

// Indents by tokens, as parsing would round long numbers.
function indented(json) {
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(depth);
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\[\]|\{\}|[{}[\],:]/g, (token) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return token + newLine();
    }
    if (token === "}" || token === "]") {
      depth = Math.max(depth - 1, 0);
      return newLine() + token;
    }
    if (token === ",") return token + newLine();
    return token === ":" ? ": " : token;
  });
}

// The text of a box that has to hold a JSON object.
function objectText(id) {
  const text = byId(id).value.trim() || "{}";
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`The ${id} box does not hold JSON: ${error.message}`);
  }
  if (!text.startsWith("{")) throw new Error(`The ${id} box must hold an object in { }`);
  return text;
}

const givenHeaders = () => JSON.parse(objectText("headers"));

function send(url, method, body, signal) {
  const headers = new Headers(givenHeaders());
  if (body) headers.set("content-type", "application/json");
  return fetch(url, { method, headers, body, signal });
}

async function showResponse(sending) {
  byId("status").textContent = "Running";
  byId("result").textContent = "";
  const start = performance.now();
  const response = await sending;
  byId("result").textContent = indented(await response.text());
  byId("status").textContent = `Status ${response.status}, ${Math.round(performance.now() - start)} ms`;
}

// Runs an action, and shows its failure in the element with this id.
const reporting = (id, action) => async () => {
  try {
    await action();
  } catch (error) {
    if (error.name !== "AbortError") byId(id).textContent = error.message;
  }
};

async function jsonOf(response) {
  const body = await response.json();
  if (body.errors) throw new Error(body.errors[0].message);
  return body;
}

function start(load, run) {
  byId("headers").onchange = reporting("docs", load);
  byId("run").onclick = reporting("status", run);
  document.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("run").click();
  };
  byId("headers").onchange();
}
