"use strict";
// All state is a list of actions. It is kept in the browser, and undoing drops the last one.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const entry = $("entry"), storageKey = `softbow-${data.key}`;
let actions = [], place = 0, marked = null, renaming = null;

/** Replay the actions: each row's label, each suggestion's guess, and each class's count. */
function replay() {
  let labels = [...data.labels], guesses = data.shown.map((item) => item.guess);
  for (const action of actions) {
    const renamed = (label) => (label === action.from ? action.to : label);
    if ("from" in action) [labels, guesses] = [labels.map(renamed), guesses.map(renamed)];
    else labels[data.shown[action.place].row] = action.label;
  }
  const counts = new Map();
  for (const label of labels.filter(Boolean)) counts.set(label, (counts.get(label) ?? 0) + 1);
  return { labels, guesses, counts };
}

function remember() {
  try {
    localStorage.setItem(storageKey, JSON.stringify({ actions, place }));
  } catch {
    $("warning").hidden = false;
  }
}

function restore() {
  try {
    ({ actions, place } = JSON.parse(localStorage.getItem(storageKey)) ?? { actions, place });
  } catch {
    $("warning").hidden = false;
  }
  show();
}

const typed = () => entry.value.normalize("NFC").replace(/\s+/g, " ").trim();

/** List the classes that fit what is typed. Those that start with it come first. */
function matches(counts) {
  const text = renaming === null ? typed().toLowerCase() : "";
  const at = (name) => name.toLowerCase().indexOf(text);
  const names = [...counts.keys()].filter((name) => at(name) >= 0);
  return names.sort((a, b) => (at(a) > 0) - (at(b) > 0) || a.localeCompare(b));
}

/** Return the class that Enter gives: the marked one, else the typed one, else the present one. */
function choice({ labels, guesses, counts }) {
  if (marked !== null) return marked;
  const names = [...counts.keys()], text = typed();
  if (!text) return labels[data.shown[place].row] || guesses[place] || "";
  const alike = (name) => name.normalize("NFC").toLowerCase() === text.toLowerCase();
  return counts.has(text) ? text : names.find(alike) ?? text;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function show() {
  const state = replay(), item = data.shown[place], chosen = choice(state);
  const done = data.shown.map((one) => Boolean(state.labels[one.row]));
  const count = done.filter(Boolean).length, lines = [];
  $("progress").textContent = `${count} of ${done.length} labelled`;
  if (item.picture) $("picture").src = item.picture;
  else $("picture").removeAttribute("src");
  $("name").textContent = item.name;
  $("prompt").textContent = renaming === null ? `The class of image ${place + 1}` : `A new name for “${renaming}”`;
  if (renaming !== null) lines.push("Enter renames it, in the earlier labels too. Escape leaves it.");
  else {
    const sure = item.probability === null ? "" : ` (${Math.round(100 * item.probability)}%)`;
    if (done[place]) lines.push(`Labelled “${state.labels[item.row]}”.`);
    else if (item.guess) lines.push(`The model guesses “${state.guesses[place]}”${sure}.`);
    if (count === done.length && !typed() && marked === null) lines.push("All are labelled. Save them.");
    else if (chosen) lines.push(`Enter gives ${state.counts.has(chosen) ? "" : "the new class "}“${chosen}”.`);
  }
  $("status").textContent = lines.join(" ");
  $("classes").replaceChildren(...matches(state.counts).map((name) => element(
    "li", { className: name === (renaming ?? chosen) ? "chosen" : "" },
    element("button", { className: "pick", onclick: () => label(name) }, name, element("small", {}, state.counts.get(name))),
    element("button", { className: "rename", onclick: () => startRenaming(name) }, "Rename"),
  )));
  const list = $("classes"), row = list.querySelector(".chosen");
  if (row) list.scrollTop = row.offsetTop - list.offsetTop - list.clientHeight / 2;
  [...$("strip").children].forEach((button, number) => {
    button.className = done[number] ? "done" : "";
    button.title = state.labels[data.shown[number].row];
    button.ariaCurrent = number === place;
  });
  $("undo").disabled = !actions.length;
}

function go(number) {
  place = (number + data.shown.length) % data.shown.length;
  [entry.value, marked, renaming] = ["", null, null];
  remember();
  show();
  entry.focus({ preventScroll: true });
}

/** Label the image, and go on to the next that has no label. */
function label(name) {
  actions.push({ place, label: name });
  const { labels } = replay(), count = data.shown.length;
  const ahead = data.shown.map((_, step) => (place + step) % count);
  go(ahead.find((number) => !labels[data.shown[number].row]) ?? place);
}

function undo() {
  go(actions.pop()?.place ?? place);
}

function startRenaming(name) {
  if (!replay().counts.has(name)) return;
  [entry.value, marked, renaming] = [name, null, name];
  show();
  entry.focus();
  entry.select();
}

function enter() {
  if (renaming !== null) {
    if (typed() && typed() !== renaming) actions.push({ from: renaming, to: typed() });
    go(place);
  } else if (choice(replay())) label(choice(replay()));
}

function mark(step) {
  const state = replay(), names = matches(state.counts), at = names.indexOf(choice(state));
  if (names.length && renaming === null) marked = names.at(at < 0 ? Math.min(step, 0) : (at + step) % names.length);
  show();
}

/** Quote a text for CSV, with an apostrophe before what a spreadsheet would run. */
function field(text) {
  const isNumber = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text);
  const safe = /^[=+\-@]/.test(text) && !isNumber ? `'${text}` : text;
  return /[,;"|\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function save() {
  const lines = replay().labels.map((text, row) => `${data.rows[row]},${field(text)}\n`);
  const table = new Blob([`${data.header}\n`, lines.join("")], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(table), download: data.file }).click();
  $("next").scrollIntoView({ block: "nearest" });
}

/** Find what a key does. While there is text in the field, the keys that edit it still do. */
function command({ key, ctrlKey, metaKey, shiftKey, target, isComposing }) {
  const isEmpty = !entry.value && renaming === null, [first] = matches(replay().counts);
  if (ctrlKey || metaKey) return { s: save, z: isEmpty && undo }[key.toLowerCase()];
  if (isComposing || (key === "Enter" && target.tagName === "BUTTON")) return null;
  const completes = typed() && renaming === null && first && first !== typed() && !shiftKey;
  return {
    Enter: enter,
    Escape: () => go(place),
    ArrowDown: () => mark(1),
    ArrowUp: () => mark(-1),
    ArrowRight: isEmpty && $("skip").onclick,
    ArrowLeft: isEmpty && $("back").onclick,
    Delete: isEmpty && $("clear").onclick,
    F2: () => startRenaming(choice(replay())),
    Tab: completes && (() => { entry.value = marked ?? first; entry.oninput(); }),
  }[key];
}

document.onkeydown = (event) => {
  const run = command(event);
  if (run) {
    event.preventDefault();
    run();
  } else if (event.target === document.body && !event.ctrlKey && !event.metaKey && event.key.length === 1) entry.focus();
};
entry.oninput = () => { marked = null; show(); };
$("back").onclick = () => go(place - 1);
$("skip").onclick = () => go(place + 1);
$("clear").onclick = () => label("");
$("undo").onclick = undo;
$("save").onclick = save;
window.onstorage = restore;  // The page may be open twice.
$("strip").append(...data.shown.map((item, number) => element(
  "button", { tabIndex: -1, onclick: () => go(number) },
  element("img", { alt: number + 1, loading: "lazy", ...(item.picture && { src: item.picture }) }),
)));
restore();
