// The labelling page. A notebook's widget must be one module, so all that both hosts share is here.
// Users' words enter it only as text nodes and attribute values, and never as markup.

const KEYS = 9, MOST_OPTIONS = 150, POLL_MS = 1500, SLOW_MS = 2000, PANEL_MS = 100;
const SVG_TAGS = new Set(["svg", "path", "line", "text", "circle"]);

function h(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const button = (label, onclick, attributes = {}) => h("button", { type: "button", onclick, ...attributes }, label);
const shortcut = (key) => h("kbd", { "aria-hidden": "true" }, key);
const faint = (...words) => h("p", { class: "faint" }, words);
const percent = (share) => `${Math.round(100 * share)}%`;
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase().trim();
const randomId = () => Math.random().toString(36).slice(2);

// The panel beside the text

/** Points are [x, y], or [x, y, lower, upper] for a band. */
function chart(points, { top, tick, across, summary }) {
  const right = Math.max(1, points.at(-1)[0]);
  const x = (value) => 38 + (254 * value) / right, y = (value) => 108 - (100 * value) / top;
  const through = (own, column) => own.map((point) => `${x(point[0])},${y(point[column])}`).join("L");
  const last = points.at(-1), hasBand = last.length > 2;
  return h("svg", { viewBox: "0 0 300 130", role: "img", "aria-label": summary },
    [0, top / 2, top].map((value) => [
      h("line", { x1: 38, x2: 292, y1: y(value), y2: y(value) }),
      h("text", { x: 32, y: y(value) + 4, "text-anchor": "end" }, tick(value)),
    ]),
    hasBand && h("path", { class: "band", d: `M${through(points, 2)}L${through(points.toReversed(), 3)}Z` }),
    h("path", { class: "curve", d: `M${through(points, 1)}` }),
    h("circle", { cx: x(last[0]), cy: y(last[1]), r: 3.5 }),
    h("text", { x: 38, y: 125 }, "0"),
    h("text", { x: 292, y: 125, "text-anchor": "end" }, counted(last[0], across)));
}

function accuracySection({ scores, kind }) {
  const heading = h("h2", {}, kind === "several" ? "Micro-F1" : "Accuracy"), last = scores.at(-1);
  if (!last) return [heading, faint("This appears once about ten texts of the random sample have labels.")];
  const interval = `90% interval: ${percent(last.now_lower)} to ${percent(last.now_upper)}`;
  const points = scores.map((own) => [own.labels, own.now, own.now_lower, own.now_upper]);
  return [
    heading,
    h("p", {}, h("strong", { class: "figure" }, percent(last.now)), " ", h("span", { class: "faint" }, interval)),
    chart(points, { top: 1, tick: percent, across: "label", summary: `The curve ends at ${percent(last.now)}. ${interval}.` }),
    faint(`That is with ${counted(last.labels, "label")}. With plenty, the model expects to reach ${percent(last.plenty)}.`),
  ];
}

function searchSection({ search, n_skipped }) {
  const [read, found] = search.curve.at(-1), target = percent(search.target);
  const summary = `in ${number(read)} of ${counted(search.pile, "text")}`;
  let verdict = faint("It is not yet safe to stop. The likeliest texts come first.");
  if (search.drawing) verdict = faint(`It is not yet safe to stop. Texts come at random ${found ? "now, to test whether any were missed" : "until the first find"}.`);
  if (search.reached && n_skipped) verdict = h("p", { class: "verdict" }, `Label the ${counted(n_skipped, "skipped text")} before you stop.`);
  else if (search.reached) verdict = h("p", { class: "verdict" }, `You can stop. With ${target} confidence, at least ${target} have been found.`);
  return [
    h("h2", {}, "Found"),
    h("p", {}, h("strong", { class: "figure" }, number(found)), " ", h("span", { class: "faint" }, summary)),
    chart(search.curve, { top: 2 * Math.ceil((found || 1) / 2), tick: number, across: "text", summary: `${found} found ${summary}.` }),
    verdict,
  ];
}

function classesSection({ classes, kind }, edit) {
  const most = Math.max(1, ...classes.map((own) => own.count));
  const listed = kind === "ordered" ? classes : classes.toSorted((a, b) => b.count - a.count);
  return [
    h("h2", {}, "Labels by class"),
    h("ul", { class: "counts" }, listed.map((own, at) => h("li", {},
      button(h("bdi", {}, own.name), () => edit(own), { "aria-label": `Edit the class ${own.name}`, "data-id": own.key, tabindex: at ? -1 : 0 }),
      h("meter", { max: most, value: own.count, "aria-hidden": "true" }),
      h("span", {}, number(own.count))))),
  ];
}

function modelStatus({ model, classes, search }) {
  if (model.error) return `The model failed, but labels are still saved. ${model.error}`;
  if (classes.length < 2) return "Add two classes to start the model.";
  const [done, all] = model.encoded ?? [0, 0];
  if (done < all) return `The model has read ${number(done)} of ${number(all)} texts.`;
  if (model.decisions === null) return "The model is starting.";
  return model.refitting && !search ? "The model is refitting." : "The model is ready.";
}

// The classes to pick from

/** With few classes each keeps its key. With many, the keys go to the likeliest, unless the text is random. */
function optionsFor({ classes, kind }, text, query) {
  if (query.trim() || query === " ") {
    const words = folded(query).split(/\s+/), has = (within) => words.every((word) => within.includes(word));
    const rank = (own) => {
      const name = folded(own.name);
      return [name === folded(query), name.startsWith(folded(query)), has(name), has(`${name} ${folded(own.description)}`)].indexOf(true);
    };
    return classes.map((own) => ({ ...own, rank: rank(own) })).filter((own) => own.rank >= 0).sort((a, b) => a.rank - b.rank);
  }
  if (kind !== "several" && classes.every((own) => /^\d$/.test(own.name))) return classes.map((own) => ({ ...own, digit: own.name }));
  const first = classes.length <= KEYS ? classes : text.likeliest.map((key) => classes.find((own) => own.key === key));
  const rest = classes.filter((own) => !first.includes(own));
  if (kind !== "ordered") rest.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  return [...first.map((own, at) => ({ ...own, digit: String(at + 1) })), ...rest];
}

/** `send` takes a request and resolves to its answer. `memory` keeps the tab and its rater over a reload. */
export function mount(root, send, memory = {}) {
  const id = randomId(), shown = new Map();
  memory.tab ??= id;
  let panel, text, options = [], picked = new Set(), active = -1, isBusy = false, answers = 0, offered, timer;

  const title = h("h1"), progress = h("p", { class: "faint" });
  const rater = h("input", { autocomplete: "off", dir: "auto", placeholder: "Your name", onchange: changeRater });
  const problem = h("p", { class: "problem", role: "alert" }), notice = h("p", { class: "notice", role: "status" });
  const about = h("p", { class: "about" }), cells = h("dl");
  const body = h("div", { class: "text", dir: "auto", tabindex: 0, role: "region", "aria-label": "The text to label", "aria-live": "polite" }, "Loading…");
  const finder = h("input", {
    role: "combobox", "aria-label": "Find a class", "aria-controls": `${id}-list`, "aria-expanded": "true",
    "aria-autocomplete": "list", placeholder: "Type to find a class", autocomplete: "off", spellcheck: "false", dir: "auto",
    oninput: () => showOptions(finder.value.trim() ? 0 : -1),
  });
  const list = h("ul", { id: `${id}-list`, class: "options", role: "listbox", "aria-label": "Classes", tabindex: -1 });
  const unlisted = faint(), choice = h("div", { class: "actions" }), editor = h("div");
  const picker = h("div", { class: "picker" }, finder, list, unlisted, choice);
  const skip = button(["Skip", shortcut("→")], () => text && decide(null), { "aria-keyshortcuts": "ArrowRight" });
  const card = h("section", { class: "card", tabindex: -1, "aria-label": "Labelling", onkeydown: onKey }, about, body, cells, picker,
    h("div", { class: "actions" },
      button([shortcut("←"), "Undo"], undo, { "aria-keyshortcuts": "ArrowLeft" }), skip,
      button("New class", () => editClass()), notice));
  const [history, figures, counts, suspects, skipped] = Array.from({ length: 5 }, () => h("section", { onkeydown: rove }));
  const page = h("div", { class: "corrbm", "data-lm-suppress-shortcuts": "true", onkeydown: (event) => event.stopPropagation() },
    h("header", {}, h("div", {}, title, progress), h("label", {}, "Rater", rater)),
    h("div", { class: "columns" },
      h("div", {}, problem, card, editor, history),
      h("aside", { "aria-label": "Progress" }, figures, counts, suspects, skipped,
        h("section", { class: "actions" },
          button("Download labels", (event) => fetchResult(event.target, "labels", {})),
          button("Download predictions", (event) => fetchResult(event.target, "job", { kind: "predictions" })),
          button("Save model", (event) => fetchResult(event.target, "job", { kind: "model" }))))));
  root.append(page);

  const ask = (action, values = {}) => send({ action, arguments: values, tab: memory.tab, rater: memory.rater });
  const nameOf = (key) => panel.classes.find((own) => own.key === key).name;
  const inWords = (keys) => (keys === null ? "skipped" : keys.map(nameOf).join(", ") || "no label");

  /** One change at a time, so that no key can answer a text that has not been seen. */
  async function change(action, values) {
    if (isBusy) return null;
    isBusy = true;
    card.setAttribute("aria-busy", "true");
    const slow = setTimeout(() => fill(notice, "Waiting for Python, which is busy or has stopped…"), SLOW_MS);
    const answer = await ask(action, values);
    clearTimeout(slow);
    answers += 1;
    fill(notice);
    fill(problem, answer.error && `${action === "decide" && !answer.saved ? "Not saved. " : ""}${answer.error}`);
    panel = answer.panel ?? panel;
    if ("text" in answer) showText(answer.text);
    if (answer.panel) setTimeout(() => showPanel(panel), PANEL_MS); // the text is painted first
    isBusy = false;
    card.removeAttribute("aria-busy");
    return answer.error ? null : answer;
  }

  async function decide(classes) {
    const { row } = text, done = classes ? `Saved row ${row} as ${inWords(classes)}.` : `Skipped row ${row}.`;
    if (await change("decide", { row, classes, offered })) fill(notice, done);
    focus();
  }

  async function undo() {
    if (await change("undo")) fill(notice, `Undid row ${text.row}.`);
    focus();
  }

  async function open(row) {
    if (await change("open", { row })) card.scrollIntoView({ block: "nearest" });
    focus();
  }

  async function changeRater() {
    memory.rater = rater.value.trim();
    answers += 1; // an answer on its way is for the last rater
    const answer = await ask("poll");
    if (answer.panel && !isBusy) showPanel(answer.panel);
  }

  function pick(key) {
    if (isBusy) return;
    if (panel.kind !== "several") return decide([key]);
    if (!picked.delete(key)) picked.add(key);
    finder.value = "";
    showOptions(-1);
    focus();
  }

  function focus() {
    // On a phone, the keyboard would cover the text.
    (text && !matchMedia("(pointer: coarse)").matches ? finder : card).focus({ preventScroll: true });
  }

  function onKey(event) {
    const { key, target } = event, isEmpty = !finder.value, isSeveral = panel?.kind === "several";
    if (!panel || event.isComposing || event.altKey || event.ctrlKey || event.metaKey) return;
    const keyed = isEmpty && text && options.find((own) => own.digit === key);
    const step = target === finder && { ArrowDown: 1, ArrowUp: -1 }[key];
    let act;
    if (step) act = () => showOptions(Math.max(-1, Math.min(options.length - 1, active + step)));
    else if (isEmpty && key === "ArrowLeft") act = undo;
    else if (!text) return;
    else if (isEmpty && key === "ArrowRight") act = () => decide(null);
    else if (keyed) act = () => pick(keyed.key);
    else if (isEmpty && isSeveral && key === "0") act = () => decide([]);
    else if (key === "Escape") act = () => { finder.value = ""; showOptions(-1); };
    else if (key === "Enter" && target.tagName !== "BUTTON") {
      if (options[active]) act = () => pick(options[active].key);
      else if (!isEmpty) act = () => editClass();
      else if (isSeveral && picked.size) act = () => decide([...picked]);
    } else if (key.length === 1 && key !== " ") finder.focus();
    if (!act) return;
    event.preventDefault();
    if (step || !event.repeat) act();
  }

  /** A list is one stop of the Tab key, and the arrows move within it. */
  function rove(event) {
    const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    if (!step) return;
    event.preventDefault();
    event.target.closest("li")?.[step]?.querySelector("button").focus();
  }

  function showText(next) {
    text = next;
    picked = new Set(text?.classes);
    finder.value = "";
    picker.hidden = skip.disabled = !text;
    fill(about, text && [
      `Row ${text.row}`,
      text.random && h("span", { class: "tag" }, "Random sample, so no suggestions"),
      text.classes && h("span", { class: "tag" }, "Its label: ", h("bdi", {}, inWords(text.classes))),
    ]);
    fill(body, text ? text.text : "Every text has been seen.").scrollTop = 0;
    fill(cells, text?.cells.map(([name, cell]) => h("div", {}, h("dt", { dir: "auto" }, name), h("dd", { dir: "auto" }, cell))));
    showOptions(-1);
    list.scrollTop = 0;
  }

  function showOptions(highlighted) {
    if (!text) return;
    const all = optionsFor(panel, text, finder.value), isSeveral = panel.kind === "several";
    [options, active, offered] = [all.slice(0, MOST_OPTIONS), highlighted, panel.classes.length];
    list.setAttribute("aria-multiselectable", isSeveral);
    list.classList.toggle("scale", panel.kind === "ordered");
    fill(list, options.map((own, at) => h("li",
      {
        id: `${id}-${at}`, role: "option", class: at === active && "active", "aria-selected": String(picked.has(own.key)),
        "aria-keyshortcuts": own.digit, onclick: (event) => (isSeveral || event.detail < 2) && pick(own.key),
      },
      own.digit && shortcut(own.digit),
      h("span", {}, h("bdi", {}, own.name), own.key === text.likeliest[0] && h("em", {}, " likeliest"),
        own.description && h("small", { dir: "auto" }, own.description)))));
    if (options[active]) finder.setAttribute("aria-activedescendant", `${id}-${active}`);
    else finder.removeAttribute("aria-activedescendant");
    list.children[active]?.scrollIntoView({ block: "nearest" });
    fill(unlisted, all.length > options.length && `Type to find ${number(all.length - options.length)} more.`,
      !all.length && finder.value && "No class matches. Press Enter to add it.");
    fill(choice, isSeveral && [
      button(["Save", shortcut("↵")], () => decide([...picked]), { class: "primary", disabled: !picked.size }),
      button(["No label applies", shortcut("0")], () => decide([]), { "aria-keyshortcuts": "0" }),
      h("p", { role: "status" }, [...picked].map((key) => h("bdi", { class: "tag" }, nameOf(key)))),
    ]);
  }

  function textsSection(heading, items, explanation) {
    return items.length > 0 && [
      h("h2", {}, heading),
      explanation && faint(explanation),
      h("ul", { class: "texts" }, items.map((own, at) => h("li", {}, button(
        [h("span", { dir: "auto" }, own.text), h("bdi", { class: "tag" }, inWords(own.classes))],
        () => open(own.row), { "data-id": own.row, tabindex: at ? -1 : 0 })))),
    ];
  }

  /** Only what has changed is drawn again, and the focus stays where it was. */
  function update(section, data, draw) {
    const state = JSON.stringify(data), focused = section.contains(document.activeElement) && document.activeElement.dataset.id;
    if (shown.get(section) === state) return;
    shown.set(section, state);
    fill(section, draw());
    if (focused) section.querySelector(`[data-id="${focused}"]`)?.focus({ preventScroll: true });
  }

  function showPanel(next) {
    panel = next;
    const names = panel.classes.map((own) => own.name), { search, n_skipped } = panel;
    if (document.activeElement !== rater) rater.value = panel.rater;
    fill(title, panel.project);
    fill(progress, `${number(panel.labelled)} of ${counted(panel.texts, "text")} labelled. ${modelStatus(panel)}`);
    update(figures, [panel.scores, search, n_skipped], () => (search ? searchSection : accuracySection)(panel));
    update(counts, panel.classes, () => classesSection(panel, editClass));
    update(history, [panel.history, names], () => textsSection("History", panel.history, "Open a text to correct its label."));
    update(suspects, [panel.suspects, names], () => textsSection("Look again", panel.suspects, "The model doubts these labels."));
    update(skipped, panel.skipped, () => textsSection("Skipped", panel.skipped));
  }

  /** Without a class, it makes a new one. */
  function editClass(own) {
    const name = h("input", { required: true, dir: "auto", value: own?.name ?? finder.value.trim() });
    const description = h("input", { dir: "auto", value: own?.description });
    const place = !own && panel.kind === "ordered" && h("select", {}, h("option", {}, "The lowest"),
      panel.classes.map((below) => h("option", { selected: true }, `Above ${below.name}`)));
    const close = () => { fill(editor); focus(); };
    async function save(event) {
      event.preventDefault();
      const values = { name: name.value.trim(), description: description.value, key: own?.key, place: place.selectedIndex };
      if (!(await change("edit_class", values))) return;
      finder.value = own ? "" : values.name;
      showOptions(own ? -1 : 0);
      fill(notice, `Saved the class ${values.name}.`);
      close();
    }
    fill(editor, h("form", { class: "card", "aria-label": own ? "Edit class" : "New class", onsubmit: save, onkeydown: (event) => event.key === "Escape" && close() },
      h("label", {}, "Name", name), h("label", {}, "Description", description), place && h("label", {}, "Place on the scale", place),
      h("div", { class: "actions" }, h("button", { class: "primary" }, own ? "Save class" : "Add class"), button("Cancel", close))));
    name.focus();
  }

  async function fetchResult(source, action, values) {
    if (source.ariaDisabled) return;
    const label = source.textContent;
    source.ariaDisabled = "true";
    let answer = await ask(action, values);
    while (answer.ticket) {
      fill(source, "Fitting on all labels…");
      await new Promise((resume) => setTimeout(resume, POLL_MS / 3));
      answer = await ask(action, { ...values, ticket: answer.ticket });
    }
    fill(source, label).ariaDisabled = null;
    fill(problem, answer.error);
    fill(notice, answer.notice);
    if (answer.content === undefined) return;
    const href = URL.createObjectURL(new Blob([answer.content], { type: "text/csv" }));
    h("a", { href, download: answer.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  /** The text and its keys never move under the rater, so this leaves them alone. */
  async function poll() {
    if (panel && !isBusy && !document.hidden && page.offsetParent) {
      const before = answers, answer = await ask("poll");
      if (before === answers && answer.panel) showPanel(answer.panel);
      else if (before === answers) fill(progress, answer.error);
    }
    if (timer !== null) timer = setTimeout(poll, POLL_MS);
  }

  const opened = change("open");
  timer = setTimeout(poll, POLL_MS);
  return { focus: () => opened.then(focus), stop: () => { clearTimeout(timer); timer = null; } };
}

export default {
  render({ model, el }) {
    const waiting = new Map();
    const hear = ({ id, answer }) => { waiting.get(id)?.(answer); waiting.delete(id); };
    model.on("msg:custom", hear);
    const page = mount(el, (request) => new Promise((resolve) => {
      const id = randomId();
      waiting.set(id, resolve);
      model.send({ id, ...request });
    }));
    return () => { page.stop(); model.off("msg:custom", hear); };
  },
};
