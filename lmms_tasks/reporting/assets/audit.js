
// Labelling, one answer at a time. The browser keeps each label under its answer's code, which holds no text.

const KEYS = "1234567890qwertyuiop";
const KEPT = "lmms-tasks-label ";

async function start() {
  const { answers, choices, ends, file } = await unpack("data");
  const store = new Store(ends);
  await store.fetchAnswers([{ answers }]);

  const labels = answers.map(() => "");
  let unsaved = false;
  function withKept(use) {
    try {
      use(localStorage);
    } catch {
      byId("forgetful").hidden = false;
    }
  }
  const recall = () => withKept((kept) => answers.forEach(({ code }, n) => (labels[n] = kept.getItem(KEPT + code) ?? "")));
  recall();
  let place = labels.includes("") ? labels.indexOf("") : answers.length - 1;

  function showLabels() {
    const count = labels.filter(Boolean).length;
    byId("count").textContent = `${count} labelled`;
    Object.assign(byId("progress"), { max: answers.length, value: count });
    byId("done").hidden = count < answers.length;
    const buttons = choices[answers[place].task].map(([label, meaning], number) => {
      const button = element("button", "", element("kbd", "", KEYS[number] ?? ""), element("b", "", words(label)), element("small", "", meaning));
      button.setAttribute("aria-pressed", label === labels[place]);
      // The second click of a double click would label the next answer, unseen.
      button.addEventListener("click", ({ detail: clicks }) => clicks < 2 && choose(label));
      return button;
    });
    byId("choices").replaceChildren(...buttons);
  }

  function show(wanted) {
    place = Math.max(0, Math.min(answers.length - 1, wanted));
    const { id, task, item } = answers[place];
    byId("place").textContent = `Answer ${place + 1} of ${answers.length}`;
    byId("back").disabled = place === 0;
    byId("next").disabled = place === answers.length - 1;
    byId("answer").replaceChildren(factsOf([["task", task], ["id", id]]), ...rowsOf(store.items.get(item).rows, store));
    byId("zoom").close();
    showLabels();
    scrollTo(0, 0);
  }

  function choose(label) {
    labels[place] = label;
    unsaved = true;
    withKept((kept) => kept.setItem(KEPT + answers[place].code, label));
    show(label ? place + 1 : place);
  }

  function save() {
    // A spreadsheet runs a cell that starts like a formula.
    const cell = (text) => `"${String(text).replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
    const rows = answers.map(({ id, task, code }, n) => [n + 1, id, labels[n], task, code].map(cell).join(","));
    const href = URL.createObjectURL(new Blob([["\ufeffn,id,label,task,code", ...rows, ""].join("\r\n")], { type: "text/csv" }));
    Object.assign(element("a"), { href, download: file }).click();
    unsaved = false;
  }

  const actions = {
    arrowleft: () => show(place - 1),
    arrowright: () => show(place + 1),
    backspace: () => choose(""),
    z: () => (byId("zoom").open ? byId("zoom").close() : document.querySelector(".picture")?.click()),
    s: save,
  };
  addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "s")) return;
    const label = key.length === 1 && choices[answers[place].task][KEYS.indexOf(key)]?.[0];
    if (!label && !actions[key]) return;
    event.preventDefault();
    if (event.repeat && !key.startsWith("arrow")) return; // A key that is held would label answers that nobody saw.
    if (label) choose(label);
    else actions[key]();
  });
  byId("back").addEventListener("click", actions.arrowleft);
  byId("next").addEventListener("click", actions.arrowright);
  byId("save").addEventListener("click", save);
  byId("zoom").addEventListener("click", () => byId("zoom").close());
  addEventListener("storage", () => (recall(), showLabels())); // The same page in another tab.
  addEventListener("beforeunload", (event) => unsaved && !byId("forgetful").hidden && event.preventDefault());
  show(place);
}

start();
