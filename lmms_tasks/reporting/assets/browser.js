// The sample browser. Only `html`, which prose.py writes, is ever parsed as markup.
"use strict";

const PAGE = 30;
const BRIEF = 20;
const SEARCH_DELAY_MS = 120;

const byId = (id) => document.getElementById(id);
const words = (name) => name.replaceAll("_", " ");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

async function unpack() {
  const text = atob(byId("data").textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// One sample

function textPanel(heading, { source, style, html }) {
  if (!source.trim()) return element("p", "muted", "Empty, or not in the files.");
  if (html === null) return element("pre", style === "code" ? "code" : "plain", source);
  const body = element("div", "prose");
  const toggle = element("button", "", "Source");
  const show = (raw) => {
    toggle.setAttribute("aria-pressed", raw);
    if (raw) body.replaceChildren(element("pre", "plain", source));
    else body.innerHTML = html;
  };
  toggle.addEventListener("click", () => show(toggle.getAttribute("aria-pressed") === "false"));
  heading.append(toggle);
  show(false);
  return body;
}

function picturePanel({ title, picture }) {
  const data = byId(`picture-${picture}`).textContent;
  if (!data) return element("p", "muted", "This picture is left out. The notes above say why.");
  const image = Object.assign(new Image(), { alt: title, src: `data:image/jpeg;base64,${data}` });
  const button = element("button", "picture", image);
  button.title = "Enlarge";
  button.addEventListener("click", () => {
    Object.assign(byId("zoom").firstElementChild, { alt: title, src: image.src });
    byId("zoom").showModal();
  });
  return button;
}

function tablePanel({ columns, cells }) {
  const line = (tag, texts) =>
    element("tr", "", ...texts.map((text) => element(tag, text.length > 40 ? "long" : "", text)));
  const head = element("thead", "", line("th", columns.map(words)));
  return element("div", "scroll", element("table", "", head, element("tbody", "", ...cells.map((row) => line("td", row)))));
}

function panelOf(panel, texts) {
  const heading = element("div", "title", element("h3", "", panel.title));
  if ("text" in panel) {
    const text = texts[panel.text];
    return element("div", text.source.length <= BRIEF ? "panel brief" : "panel", heading, textPanel(heading, text));
  }
  if ("cells" in panel) return element("div", "panel", heading, tablePanel(panel));
  return element("div", "panel shown", heading, "picture" in panel ? picturePanel(panel) : element("p", "muted", panel.note));
}

function bodyOf(row, texts) {
  const groups = Object.entries(row.groups).map(([name, labels]) => [words(name), labels.join(", ")]);
  const facts = [["task", row.task], ["id", row.id], ["score", row.score], ...groups].filter(([, value]) => value);
  const body = element("div", "body");
  body.append(element("p", "facts", ...facts.map(([name, value]) => element("span", "", `${name} `, element("b", "", value)))));
  if (row.status !== "scored") {
    body.append(element("p", "notice", [`Unscored: ${words(row.status)}.`, row.failure ?? ""].join(" ")));
  }
  if (!row.view) {
    body.append(element("p", "muted", "The texts may be hazardous, and are left out. Use --include-private to see them."));
  }
  for (const panels of row.view ?? []) body.append(element("div", "panels", ...panels.map((panel) => panelOf(panel, texts))));
  return body;
}

function rowOf(row, texts) {
  const verdict = row.status === "scored"
    ? element("span", `verdict ${row.tone}`, element("i"), words(row.verdict) || row.score)
    : element("span", "verdict none", element("i"), "unscored");
  const gist = row.summary || Object.values(row.groups).flat().join(" · ");
  const summary = element("summary", "", verdict, element("code", "id", row.id), element("span", "gist", gist));
  summary.append(element("span", "whose", row.model, element("small", "", row.task)));
  const details = element("details", "sample", summary);
  details.addEventListener("toggle", () => details.childElementCount === 1 && details.append(bodyOf(row, texts)));
  return details;
}

// Finding samples

function searchable(row, texts) {
  const panels = (row.view ?? []).flat();
  const own = [row.id, row.model, row.verdict, words(row.verdict), row.status, words(row.status), row.failure];
  const shown = panels.flatMap((panel) => ("text" in panel ? texts[panel.text].source : (panel.cells ?? []).flat()));
  return [...own, ...Object.values(row.groups).flat(), ...shown].join("\n").toLowerCase();
}

function filtersFor(rows) {
  const own = ["model", "verdict", "status"].map((name) => ({ key: name, name, of: (row) => [row[name]] }));
  const breakdowns = [...new Set(rows.flatMap((row) => Object.keys(row.groups)))].map((name) => ({
    key: `group-${name}`,
    name,
    of: (row) => (Object.hasOwn(row.groups, name) ? row.groups[name] : []),
  }));
  return { own, breakdowns };
}

class Browser {
  chosen = new Map();

  constructor({ rows, texts }) {
    Object.assign(this, { rows, texts });
    let timer;
    byId("search").addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(() => this.list(), SEARCH_DELAY_MS);
    });
    byId("clear").addEventListener("click", () => this.reset(""));
    byId("more").addEventListener("click", () => this.extend()?.firstElementChild.focus());
    for (const link of document.querySelectorAll("a[data-task]")) {
      link.addEventListener("click", () => this.reset(link.dataset.task));
    }
    this.reset("");
  }

  reset(task) {
    byId("search").value = "";
    this.chosen = new Map([["task", task]]);
    this.offerFilters();
    this.list();
  }

  // The choices are those of the chosen task. Breakdowns wait for one, since every task has its own.
  offerFilters() {
    const task = { key: "task", name: "task", of: (row) => [row.task] };
    const rows = this.rows.filter((row) => this.passes(row, task));
    const { own, breakdowns } = filtersFor(rows);
    this.filters = [task, ...own, ...(rows.every((row) => row.task === rows[0].task) ? breakdowns : [])];
    byId("filters").replaceChildren(...this.filters.map((filter) => this.select(filter, filter === task ? this.rows : rows)));
  }

  select(filter, rows) {
    const values = [...new Set(rows.flatMap(filter.of))].filter(Boolean);
    values.sort((first, second) => first.localeCompare(second, "en", { numeric: true }));
    if (!values.includes(this.chosen.get(filter.key))) this.chosen.delete(filter.key);
    const caption = (value) => (["verdict", "status"].includes(filter.key) ? words(value) : value);
    const select = element("select", "", new Option("All", ""), ...values.map((value) => new Option(caption(value), value)));
    Object.assign(select, { id: `filter-${filter.key}`, value: this.chosen.get(filter.key) ?? "" });
    select.addEventListener("change", () => {
      this.chosen.set(filter.key, select.value);
      if (filter.key === "task") {
        this.offerFilters();
        byId(select.id).focus();
      }
      this.list();
    });
    const label = element("label", "", words(filter.name), select);
    label.hidden = !select.value && values.length < 2 && rows.every((row) => filter.of(row)[0] === filter.of(rows[0])[0]);
    return label;
  }

  passes(row, filter) {
    const wanted = this.chosen.get(filter.key);
    return !wanted || filter.of(row).includes(wanted);
  }

  list() {
    const terms = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const holds = (row, term) => (row.searchable ??= searchable(row, this.texts)).includes(term);
    this.found = this.rows.filter(
      (row) => this.filters.every((filter) => this.passes(row, filter)) && terms.every((term) => holds(row, term)),
    );
    byId("count").textContent = `${this.found.length.toLocaleString("en")} of ${this.rows.length.toLocaleString("en")}`;
    byId("rows").replaceChildren();
    const first = this.extend();
    if (first) first.open = true;
    else byId("rows").append(element("p", "muted nothing", "No sample matches."));
  }

  // Adds a page of rows, and returns the first of them.
  extend() {
    const start = byId("rows").childElementCount;
    const added = this.found.slice(start, start + PAGE).map((row) => rowOf(row, this.texts));
    byId("rows").append(...added);
    byId("more").hidden = start + PAGE >= this.found.length;
    return added[0];
  }
}

byId("zoom").addEventListener("click", () => byId("zoom").close());
byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = now === "dark" ? "light" : "dark";
});
unpack()
  .then((data) => new Browser(data))
  .catch((error) => {
    byId("count").textContent = "The samples cannot be shown. The file may be cut short, or the browser too old.";
    throw error;
  });
