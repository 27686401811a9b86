// Finding questions. What is chosen lives in the address, so that a link leads back to it.

const PAGE = 30;
const SEARCH_DELAY_MS = 150;
const PLACE = "#samples?";
const THEME = "lmms-tasks-theme";
const CHANGES = { either: "flipped either way", better: "B is better", worse: "B is worse", same: "the same" };

const simplified = (text) => text.toLowerCase().replace(/\s+/g, " ");
const termsOf = (query) => [...simplified(query).matchAll(/["“]([^"”]+)["”]?|[^\s"“”]+/g)].map((term) => term[1] ?? term[0]);

function searchable(question, store) {
  const panels = itemsOf(question).flatMap((item) => store.panels(item));
  const texts = [...new Set(panels.flatMap((panel) => panel.text ?? []))].map((number) => store.items.get(number));
  const own = question.answers.flatMap((answer) => (answer ? [answer.label, answer.status] : []));
  own.push(...own.map(words), question.id, question.gist, ...Object.values(question.groups).flat());
  own.push(...itemsOf(question).map((item) => store.items.get(item).failure), ...panels.flatMap((panel) => panel.cells?.flat() ?? []));
  return [simplified(own.join(" | ")), ...texts.map((text) => (text.simplified ??= simplified(text.source)))];
}

class Browser {
  listing = 0;

  constructor(index) {
    Object.assign(this, { index, runs: index.runs, questions: questionsOf(index), store: new Store(index.ends) });
    let timer;
    byId("search").addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(() => this.choose("q", byId("search").value), SEARCH_DELAY_MS);
    });
    byId("clear").addEventListener("click", () => {
      history.replaceState(null, "", "#samples");
      this.start("");
    });
    byId("more").addEventListener("click", () => this.extend()?.firstElementChild.focus());
    addEventListener("hashchange", () => this.followAddress());
    // A link to where the address already is changes nothing, so the browser tells of no change.
    addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && this.followAddress());
    this.followAddress() || this.start("");
  }

  get isAddressed() {
    return `${location.hash}?`.startsWith(PLACE);
  }

  followAddress() {
    if (!this.isAddressed) return false;
    const query = location.hash.slice(PLACE.length);
    this.start(query).then(() => {
      const named = new URLSearchParams(query).has("open") && document.querySelector(".sample[open] > summary");
      (named || byId("samples")).scrollIntoView();
      (named || byId("samples-heading")).focus({ preventScroll: true });
    });
    return true;
  }

  start(query) {
    this.chosen = new URLSearchParams(query);
    byId("search").value = this.chosen.get("q") ?? "";
    this.offerFilters();
    return this.list();
  }

  // Puts a choice into the address.
  note(key, value) {
    if (value) this.chosen.set(key, value);
    else this.chosen.delete(key);
    history.replaceState(null, "", this.chosen.size ? PLACE + this.chosen : "#samples");
  }

  choose(key, value) {
    this.chosen.delete("open");
    this.chosen.set(key, value);
    if (key !== "q") {
      this.offerFilters();
      byId(`filter-${key}`).focus();
    }
    this.note(key, value);
    this.list();
  }

  // The numbers of runs A and B.
  get pair() {
    const number = (key, usual) => this.runs.indexOf(this.runs.includes(this.chosen.get(key)) ? this.chosen.get(key) : usual);
    return [number("a", this.index.base), number("b", this.index.latest)];
  }

  // The choices are those of the chosen task. Breakdowns wait for one, since every task has its own.
  offerFilters() {
    const [a, b] = this.pair;
    const several = this.runs.length > 1;
    const task = { key: "task", name: "task", of: (question) => [question.task.name] };
    const questions = this.questions.filter((question) => this.passes(question, task));
    const own = [
      { key: "verdict", name: several ? "verdict of B" : "verdict", of: (question) => [question.answers[b]?.label], caption: words },
      { key: "status", name: "status", of: (question) => question.answers.map((answer) => answer?.status), caption: words },
    ];
    const change = { key: "change", name: "change", of: (question) => changeOf(question, a, b) };
    const oneTask = questions.every((question) => question.task === questions[0].task);
    const breakdowns = [...new Set(oneTask ? questions.flatMap((question) => Object.keys(question.groups)) : [])].map((name) => ({
      key: `group-${name}`,
      name: words(name),
      of: (question) => (Object.hasOwn(question.groups, name) ? question.groups[name] : []),
    }));
    const runs = this.runs.map((run) => new Option(run, run));
    const flips = [
      this.select("a", "run A", runs.map((option) => option.cloneNode(true)), this.runs[a]),
      this.select("b", "run B", runs, this.runs[b]),
      this.select("change", "change", [new Option("All", ""), ...Object.entries(CHANGES).map(([key, text]) => new Option(text, key))]),
    ];
    const cause = { key: "cause", name: "cause", of: (question) => causesOf(question, this.runs[a], this.runs[b]), caption: words };
    const others = [cause, ...own, ...breakdowns];
    this.filters = [task, change, ...others];
    byId("filters").replaceChildren(
      this.selectOf(task, this.questions),
      ...(several ? flips : []),
      ...others.map((filter) => this.selectOf(filter, questions)),
    );
    for (const key of [...this.chosen.keys()]) if (!["q", "open"].includes(key) && !byId(`filter-${key}`)) this.chosen.delete(key);
  }

  selectOf({ key, name, of, caption = String }, questions) {
    const values = [...new Set(questions.flatMap(of))].filter(Boolean);
    values.sort((first, second) => first.localeCompare(second, "en", { numeric: true }));
    if (!values.includes(this.chosen.get(key))) this.chosen.delete(key);
    const label = this.select(key, name, [new Option("All", ""), ...values.map((value) => new Option(caption(value), value))]);
    label.hidden = !this.chosen.has(key) && values.length < 2 && questions.every((question) => of(question).includes(values[0]) || !values.length);
    return label;
  }

  select(key, name, options, value = this.chosen.get(key) ?? "") {
    const select = Object.assign(element("select", "", ...options), { id: `filter-${key}`, value });
    select.addEventListener("change", () => this.choose(key, select.value));
    return element("label", ["a", "b"].includes(key) ? "run" : "", name[0].toUpperCase() + name.slice(1), select);
  }

  passes(question, filter) {
    const wanted = this.chosen.get(filter.key);
    return !wanted || filter.of(question).includes(wanted);
  }

  async search(questions) {
    const query = (this.chosen.get("q") ?? "").trim();
    const terms = termsOf(query);
    if (!terms.length) return { found: questions, terms };
    const exact = questions.filter((question) => question.id === query);
    if (exact.length) return { found: exact, terms: [] };
    byId("count").textContent = "Searching…";
    await this.store.fetchAnswers(questions);
    const holds = (question, term) => (question.searchable ??= searchable(question, this.store)).some((text) => text.includes(term));
    return { found: questions.filter((question) => terms.every((term) => holds(question, term))), terms };
  }

  async list() {
    const listing = ++this.listing;
    const outcome = await this.search(this.questions.filter((each) => this.filters.every((filter) => this.passes(each, filter))));
    if (listing !== this.listing) return; // A later choice has overtaken this one.
    Object.assign(this, outcome);
    const [found, all] = [this.found, this.questions].map(({ length }) => length.toLocaleString("en"));
    byId("count").textContent = `${found} of ${all} questions`;
    byId("rows").replaceChildren();
    const wanted = this.chosen.get("open");
    const place = this.found.findIndex((question) => question.key === wanted);
    const isKnown = this.questions.some((question) => question.key === wanted);
    byId("missing").hidden = !wanted || place >= 0;
    byId("missing").textContent = isKnown ? `The filters leave out ${wanted}.` : `This report has no sample ${wanted}.`;
    this.extend(PAGE * (1 + Math.floor(Math.max(0, place) / PAGE)));
    if (!this.found.length) byId("rows").append(element("p", "muted nothing", "No question matches."));
    else await this.fill(byId("rows").children[Math.max(0, place)], this.found[Math.max(0, place)]);
    if (listing !== this.listing || !this.isAddressed || !byId("missing").hidden) return;
    if (this.found.length) byId("rows").children[Math.max(0, place)].open = true;
    this.note("open", this.found[Math.max(0, place)]?.key);
  }

  // Adds rows, and returns the first of them.
  extend(count = PAGE) {
    const start = byId("rows").childElementCount;
    const added = this.found.slice(start, start + count).map((question) => this.rowOf(question));
    byId("rows").append(...added);
    byId("more").hidden = start + count >= this.found.length;
    return added[0];
  }

  rowOf(question) {
    const [first, second] = this.pair.map((run) => question.answers[run]);
    const withScores = first?.label === second?.label && first?.score !== second?.score;
    const verdicts = [...new Set(this.pair)].flatMap((run) => [" → ", verdictOf(question.answers[run], this.runs[run], withScores)]).slice(1);
    const gist = element("span", "gist", question.gist || Object.values(question.groups).flat().join(" · "));
    markHits(gist, this.terms);
    const summary = element("summary", "", element("span", "verdicts", ...verdicts), element("code", "id", question.id), gist);
    summary.append(element("small", "", question.task.name));
    const row = element("details", "sample", summary);
    row.dataset.key = question.key;
    row.addEventListener("toggle", () => {
      if (row.open) this.fill(row, question);
      if (!row.isConnected || (!row.open && this.chosen.get("open") !== question.key)) return;
      byId("missing").hidden = true;
      this.note("open", (row.open ? row : document.querySelector(".sample[open]"))?.dataset.key);
    });
    return row;
  }

  async fill(row, question) {
    await this.store.fetchAnswers([question]);
    if (row.childElementCount > 1) return;
    const all = [...this.runs.keys()];
    const body = bodyOf(question, this.runs, all.length <= 3 ? all : [...new Set([...this.pair, ...all])], this.store);
    markHits(body, this.terms);
    row.append(body);
  }
}

function changeOf({ answers, task }, a, b) {
  const [before, after] = [a, b].map((run) => answers[run]?.merit ?? null);
  if (before === null || after === null) return [];
  return before === after ? ["same"] : ["either", after < before === task.lowerIsBetter ? "better" : "worse"];
}

// The parts of the difference between two runs that a question counts in.
function causesOf({ id, task }, a, b) {
  const causes = task.splits.find((split) => split.a === a && split.b === b)?.causes ?? {};
  return Object.keys(causes).filter((kind) => causes[kind].includes(id));
}

// A browser may refuse a local file any storage. The theme then lasts until the page is closed.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

const root = document.documentElement;
root.dataset.theme = withStorage((storage) => storage.getItem(THEME)) ?? "";
byId("theme").addEventListener("click", () => {
  const now = root.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = now === "dark" ? "light" : "dark";
  withStorage((storage) => storage.setItem(THEME, root.dataset.theme));
});
// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll(".match:not([open]), .explanation:not([open])")];
  for (const each of folded) each.open = true;
  addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)), { once: true });
});
byId("zoom").addEventListener("click", () => byId("zoom").close());
unpack("data")
  .then((index) => new Browser(index))
  .catch((error) => {
    byId("count").textContent = "The samples cannot be shown. The file may be cut short, or the browser too old.";
    throw error;
  });
