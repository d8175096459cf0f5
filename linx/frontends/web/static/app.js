// Keeps a page live, and sends its forms without leaving it. Every page also works without this.
"use strict";

const SILENCE_MS = 40_000; // The server pings every 15 s.
const SETTLE_MS = 500;
const TEXT_FIELDS = "textarea[id], input[id]:is([type=text], [type=number])";
const byId = (id) => document.getElementById(id);
const here = () => location.pathname + location.search;

// Merging a new page into the one on screen

function merge(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  if (old.dataset.loaded && old.dataset.loaded === fresh.dataset.load) return;
  if (old.matches("[data-keep]") && hasDraft(old) && !fresh.querySelector("form")) return keep(old);
  // The person owns what is unfolded and what is typed, and a form knows if it is being sent.
  const theirs = (name) => name === "aria-busy" || (name === "open" && old.localName === "details");
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !theirs(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !theirs(name)) old.setAttribute(name, value);
  }
  if (old.localName !== "textarea") mergeChildren(old, fresh);
}

function mergeChildren(parent, fresh) {
  const wanted = new Set(Array.from(fresh.children, (child) => child.id));
  const known = new Map();
  for (const child of [...parent.children]) {
    if (!child.id) continue;
    if (wanted.has(child.id)) known.set(child.id, child);
    else if (child.matches("[data-keep]") && hasDraft(child)) keep(child);
    else child.remove();
  }
  const isKept = (node) => node.id && !wanted.has(node.id);
  let cursor = parent.firstChild;
  for (const node of [...fresh.childNodes]) {
    while (cursor && isKept(cursor)) cursor = cursor.nextSibling;
    const match = node.id ? known.get(node.id) : !cursor?.id && cursor?.nodeName === node.nodeName && cursor;
    if (!match) {
      parent.insertBefore(node, cursor);
      continue;
    }
    // Moving an element would take the focus from it, so what has no id makes way instead.
    while (cursor && cursor !== match && (!cursor.id || isKept(cursor))) cursor = pass(cursor);
    if (match === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(match, cursor);
    merge(match, node);
  }
  while (cursor) cursor = pass(cursor);

  function pass(node) {
    const next = node.nextSibling;
    if (!isKept(node)) node.remove();
    return next;
  }
}

// Something that is gone from the page stays on screen while it holds typed text.
function keep(element) {
  if (element.classList.contains("stale")) return;
  const note = Object.assign(document.createElement("p"), { className: "note warn" });
  const dismiss = Object.assign(document.createElement("button"), { textContent: document.body.dataset.dismiss });
  dismiss.addEventListener("click", () => {
    forgetDrafts(element);
    element.remove();
    connect();
  });
  note.append(document.body.dataset.stale, dismiss);
  element.classList.add("stale");
  element.prepend(note);
}

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const places = new Map(Array.from(document.querySelectorAll("main form[action]"), (form) => [place(form), form.action]));
  document.title = fresh.title;
  showTimes(fresh);
  merge(byId("page"), fresh.getElementById("page"));
  restoreDrafts();
  for (const target of document.querySelectorAll("details[data-load][open]")) load({ target });
  // A tap that was meant for one request must not land on another that has just taken its place.
  const forms = [...document.querySelectorAll("main form[action]")];
  const near = (form) => [...places].some(([top, action]) => action !== form.action && Math.abs(top - place(form)) < 60);
  for (const form of forms.filter((each) => places.get(place(each)) !== each.action && near(each))) {
    form.classList.add("settling");
    setTimeout(() => form.classList.remove("settling"), SETTLE_MS);
  }
}

const place = (form) => (form.checkVisibility?.() === false ? NaN : Math.round(form.getBoundingClientRect().top));

// The stream of pages

let stream, timer, failures = 0;

function connect() {
  disconnect();
  // A browser has six connections for each server, so a tab in the background gives its own up.
  if (document.hidden || !("live" in document.body.dataset)) return;
  stream = new EventSource(here());
  stream.addEventListener("page", (event) => (heard(), show(event.data)));
  stream.addEventListener("ping", heard);
  stream.addEventListener("moved", (event) => (disconnect(), location.replace(event.data)));
  stream.addEventListener("revoked", () => (disconnect(), location.reload()));
  stream.addEventListener("error", lost);
  timer = setTimeout(lost, SILENCE_MS);
}

function disconnect() {
  stream?.close();
  clearTimeout(timer);
}

function heard() {
  failures = 0;
  byId("offline").hidden = true;
  clearTimeout(timer);
  timer = setTimeout(lost, SILENCE_MS);
}

async function lost() {
  const refused = stream.readyState === EventSource.CLOSED;
  disconnect();
  // Leaving the page ends its stream too, which is no reason for a warning.
  if (failures++ > 0) byId("offline").hidden = false;
  timer = setTimeout(connect, Math.min(250 * failures, 2000));
  const reply = refused && (await fetch("/app.js", { method: "HEAD" }).catch(() => null));
  if (reply?.status === 401) location.reload();
}

// Forms

async function send(event) {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return event.preventDefault();
  if ("plain" in form.dataset) return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  const body = new URLSearchParams(new FormData(form));
  if (event.submitter?.name) body.append(event.submitter.name, event.submitter.value);
  form.setAttribute("aria-busy", "true");
  try {
    const reply = await fetch(event.submitter?.getAttribute("formaction") ?? form.getAttribute("action"), {
      method: "POST",
      body,
      headers: { Accept: "application/json", "X-Linx-Page": here() },
    });
    if (reply.status === 401) return location.reload();
    const isJson = reply.headers.get("Content-Type")?.includes("json");
    const result = isJson ? await reply.json() : { ok: false, message: await reply.text() };
    if (result.ok) sent(form);
    if (result.to) location.assign(result.to);
    else say(result.message, result.ok);
  } catch {
    say(document.body.dataset.notSent, false);
  } finally {
    form.removeAttribute("aria-busy");
  }
}

function sent(form) {
  const card = form.closest(".request");
  forgetDrafts(card ?? form);
  // The stream may have been quicker than the reply, and have kept the card for its text.
  if (card?.classList.contains("stale")) {
    card.remove();
    connect();
  }
}

let saidTimer;

function say(message, ok) {
  const toast = Object.assign(byId("said"), { hidden: !message });
  const code = (text) => Object.assign(document.createElement("code"), { textContent: text });
  toast.replaceChildren(...message.split(/`([^`\n]+)`/).map((text, place) => (place % 2 ? code(text) : text)));
  toast.className = `toast ${ok ? "good" : "warn"}`;
  clearTimeout(saidTimer);
  // Good news stays for as long as it takes to read, and a warning until it is tapped.
  if (ok) saidTimer = setTimeout(() => (toast.hidden = true), 3000 + 60 * message.length);
}

// A <details data-load="ADDRESS"> fetches its large content, for its `.lazy` child, when it opens.

async function load({ target }) {
  const address = target.dataset?.load;
  if (!address || !target.open || target.dataset.loaded) return;
  try {
    const reply = await fetch(address);
    const fetched = new DOMParser().parseFromString(await reply.text(), "text/html");
    target.querySelector(".lazy").replaceChildren(...(fetched.querySelector("main") ?? fetched.body).childNodes);
    if (reply.ok) target.dataset.loaded = address;
  } catch {
    say(byId("offline").textContent, false);
  }
}

// Drafts outlive a reload, and a phone that drops the tab.

const draftKey = (field) => `draft:${field.id}`;
const hasDraft = (element) => [...element.querySelectorAll(TEXT_FIELDS)].some((field) => field.value !== field.defaultValue);

function withStorage(use) {
  try {
    use(sessionStorage);
  } catch {
    // It is switched off or full. The text is still in its field.
  }
}

function forgetDrafts(element) {
  for (const field of element.querySelectorAll(TEXT_FIELDS)) {
    field.value = field.defaultValue;
    withStorage((storage) => storage.removeItem(draftKey(field)));
  }
}

function restoreDrafts() {
  withStorage((storage) => {
    for (const field of document.querySelectorAll(TEXT_FIELDS)) {
      const draft = storage.getItem(draftKey(field));
      if (!draft || field.value) continue;
      field.value = draft;
      field.closest("details")?.setAttribute("open", "");
    }
  });
}

// Times, in the device's own zone

const language = document.documentElement.lang;
const relative = new Intl.RelativeTimeFormat(language, { style: "short", numeric: "auto" });
const absolute = new Intl.DateTimeFormat(language, { dateStyle: "medium", timeStyle: "short" });

function showTimes(root) {
  for (const time of root.querySelectorAll("time[data-as]")) {
    const moment = new Date(time.dateTime);
    const seconds = (moment - Date.now()) / 1000;
    const size = Math.abs(seconds);
    const [unit, length] = size < 60 ? ["second", 1] : size < 5400 ? ["minute", 60] : ["hour", 3600];
    const amount = unit === "second" && seconds < 1 ? 0 : Math.round(seconds / length);
    const isFar = time.dataset.as === "at" || size > 36 * 3600;
    const text = isFar ? absolute.format(moment) : relative.format(amount, unit);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= absolute.format(moment);
  }
}

document.documentElement.classList.add("scripted");
document.addEventListener("submit", send);
document.addEventListener("toggle", load, true);
document.addEventListener("input", ({ target }) => {
  if (target.matches(TEXT_FIELDS)) withStorage((storage) => storage.setItem(draftKey(target), target.value));
});
document.addEventListener("visibilitychange", connect);
addEventListener("online", connect);
addEventListener("offline", () => (byId("offline").hidden = false));
addEventListener("pagehide", disconnect);
addEventListener("pageshow", connect);
byId("said").addEventListener("click", () => say("", true));
say(byId("said").textContent, byId("said").classList.contains("good"));
setInterval(() => document.hidden || showTimes(document), 1000);
showTimes(document);
restoreDrafts();
