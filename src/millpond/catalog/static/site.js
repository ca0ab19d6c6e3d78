// The search, the filters of lists, and times. Users' text only ever becomes text nodes.
const root = document.documentElement.dataset.root;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const fold = (text) => text.toLowerCase().replace(/[-_]/g, "");
const wordsOf = (text) => fold(text).split(/\s+/).filter(Boolean);

function setUpSearch(input, results) {
  const AT_ONCE = 40;
  let index, found = [], chosen = 0;

  function load() {
    return (index ??= new Promise((onload) => document.head.append(make("script", { src: `${root}data/search.js`, onload })))
      .then(() => searchData.map(([name, kind, url, note, more, owner]) => {
        const folded = fold(name), qualified = owner ? fold(`${owner}.${name}`) : folded;
        return { name, kind, url, note, owner, folded, qualified, text: `${qualified} ${fold(`${note} ${more}`)}` };
      })));
  }

  // A name that is just what was typed comes first. Then the project comes before the options, and the described first.
  function rank({ folded, qualified, kind, note }, words) {
    const isExact = words.includes(folded) || words.includes(qualified), isOurs = kind === "option" || kind === "type";
    const isInName = words.some((word) => folded.includes(word));
    return (isExact ? 0 : 8) + (isOurs ? 4 : 0) + (isExact || isInName ? 0 : 2) + (note ? 0 : 1);
  }

  async function search() {
    const items = await load(), words = wordsOf(input.value);
    const ranked = items.filter((item) => words.every((word) => item.text.includes(word))).map((item) => [rank(item, words), item]);
    found = ranked.sort(([one], [other]) => one - other).map(([, item]) => item);
    results.replaceChildren(found.length ? "" : make("small", {}, "Nothing found"));
    showMore();
    results.hidden = !words.length;
    choose(0);
  }

  function showMore() {
    const shown = results.querySelectorAll("a").length, left = found.length - shown - AT_ONCE;
    results.querySelector("button")?.remove();
    results.append(...found.slice(shown, shown + AT_ONCE).map(({ name, kind, url, note, owner }) => make(
      "a", { href: root + url }, make("b", {}, name),
      make("span", { className: "quiet" }, [owner, note].filter(Boolean).join(": ")), make("small", {}, kind))));
    if (left > 0) results.append(make("button", { onclick: (event) => (event.stopPropagation(), showMore()) }, `Show more (${left} left)`));
  }

  function choose(number) {
    if (number === results.querySelectorAll("a").length) showMore();
    const links = results.querySelectorAll("a");
    chosen = (number + links.length) % links.length;
    links.forEach((link, at) => link.classList.toggle("chosen", at === chosen));
    links[chosen]?.scrollIntoView({ block: "nearest" });
  }

  input.onfocus = input.oninput = search;
  input.onkeydown = (event) => {
    if (event.key === "Enter" && !results.hidden) results.querySelector(".chosen")?.click();
    else if (event.key === "Escape") results.hidden = true;
    else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      choose(chosen + (event.key === "ArrowDown" ? 1 : -1));
    }
  };
  addEventListener("click", (event) => { if (event.target !== input) results.hidden = true; });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    input.focus();
  });
}

function setUpFilters(form) {
  const rows = [...document.querySelectorAll("[data-words]")].map((element) => ({
    element, text: fold(`${element.textContent} ${element.dataset.words}`), facets: JSON.parse(element.dataset.facets ?? "{}"),
  }));

  function filter() {
    const given = [...new FormData(form)].filter(([, value]) => value), words = wordsOf(form.q.value);
    for (const { element, text, facets } of rows) {
      element.hidden = !words.every((word) => text.includes(word))
        || !given.every(([facet, value]) => facet === "q" || facets[facet]?.includes(value));
    }
    for (const group of document.querySelectorAll("[data-group]")) {
      group.hidden = words.length > 0 && !group.querySelector("[data-words]:not([hidden])");
    }
    form.querySelector("output").value = `${rows.filter((row) => !row.element.hidden).length} of ${rows.length}`;
    return new URLSearchParams(given);
  }

  for (const [name, value] of new URLSearchParams(location.search)) if (form.elements[name]) form.elements[name].value = value;
  form.oninput = () => history.replaceState(null, "", `?${filter()}`);
  form.onsubmit = (event) => event.preventDefault();
  filter();
}

function showRecentTimes() {
  const format = new Intl.RelativeTimeFormat("en", { style: "short" });
  for (const time of document.querySelectorAll("time")) {
    const minutes = (new Date(time.dateTime) - Date.now()) / 60_000, size = Math.abs(minutes);
    if (size > 7 * 1440) continue;
    const [unit, length] = size < 60 ? ["minute", 1] : size < 2880 ? ["hour", 60] : ["day", 1440];
    time.title = time.textContent;
    time.textContent = size < 1 ? "just now" : format.format(Math.trunc(minutes / length), unit);
  }
}

setUpSearch(document.querySelector("#search"), document.querySelector("#results"));
document.querySelectorAll(".filters").forEach(setUpFilters);
document.querySelector("aside nav").scrollLeft = document.querySelector("aside [aria-current]").offsetLeft - 120;
showRecentTimes();
