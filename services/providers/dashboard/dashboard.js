// Whatever a caller or a provider wrote reaches the page through `textContent` and `value` only.

/**
 * @typedef {{status: ?number, body: ?string, delayMs: number, failureRate: ?number, next: ?number,
 *   fails: string}} Answer
 * @typedef {{headers: string, body: string}} Message
 * @typedef {{number: number, endpoint: string, at: string, elapsedMs: number, target: string,
 *   request: Message, status: number, response: Message, ok: boolean}} Call
 */

const POLL_MS = 400;
const CALLS_SHOWN = 50;

/** @type {Map<string, {section: HTMLElement, answer: Answer}>} */
const columns = new Map();
const settings = find("#settings", HTMLFormElement);
let editing = "";
let latest = 0;

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} within
 */
function find(selector, type, within = document) {
  const element = within.querySelector(selector);
  if (element instanceof type) return element;
  throw new Error(`the page has no ${selector}`);
}

/**
 * Leaves equal text alone, so that a selection stays and a screen reader does not repeat it.
 * @param {string} selector
 * @param {string} text
 * @param {ParentNode} [within]
 */
function write(selector, text, within) {
  const element = find(selector, HTMLElement, within);
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
async function control(path, options) {
  const response = await fetch(`control/${path}`, options);
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

/** @param {Answer} answer */
function describe({ status, body, delayMs, failureRate, next, fails }) {
  const rate = failureRate ?? Number(status !== null || body !== null);
  if (!rate && !delayMs) return "";
  const parts = [
    rate && `${status ?? 500} for ${Number((rate * 100).toPrecision(3))}%`,
    delayMs && `${delayMs} ms late`,
    fails === "after" && "after the effect",
    next && `next ${next}`,
  ];
  return parts.filter(Boolean).join(", ");
}

/** @param {string} name */
function addColumn(name) {
  const template = document.importNode(find("template", HTMLTemplateElement).content, true);
  const section = find("section", HTMLElement, template);
  section.ariaLabel = name;
  write("h2", name, section);
  const button = find("button", HTMLButtonElement, section);
  button.ariaLabel = `Set answer of ${name}`;
  button.addEventListener("click", () => edit(name));
  return find("main", HTMLElement).appendChild(section);
}

/** @param {{name: string, answer: Answer}} endpoint */
function showEndpoint({ name, answer }) {
  const section = columns.get(name)?.section ?? addColumn(name);
  columns.set(name, { section, answer });
  const trouble = describe(answer);
  section.classList.toggle("misbehaving", trouble !== "");
  write("p", trouble || "Behaves normally", section);
}

/** @param {Call} call */
function showCall(call) {
  latest = call.number;
  const list = columns.get(call.endpoint)?.section.querySelector("ol");
  const [item, button] = [document.createElement("li"), document.createElement("button")];
  const time = new Date(call.at).toLocaleTimeString([], { hourCycle: "h23" });
  button.className = call.ok ? "ok" : "failed";
  button.textContent = `${call.ok ? "✓ ok" : "✗ failed"} ${call.status} ${time}`;
  button.addEventListener("click", () => {
    const { request, response } = call;
    write("#call-title", `${call.endpoint} at ${time}, ${call.elapsedMs} ms`);
    write("#request", `${call.target}\n${request.headers}\n${request.body}`);
    write("#response", `${call.status}\n${response.headers}\n${response.body}`);
    find("#call", HTMLDialogElement).showModal();
  });
  item.append(button);
  list?.prepend(item);
  list?.children[CALLS_SHOWN]?.remove();
}

/** @param {string} name */
function edit(name) {
  editing = name;
  for (const [field, value] of Object.entries(columns.get(name)?.answer ?? {})) {
    const input = /** @type {HTMLInputElement} */ (settings.elements.namedItem(field));
    input.value = String(value ?? "");
  }
  write("#answer-title", `How ${name} answers`);
  write("#refusal", "");
  find("#answer", HTMLDialogElement).showModal();
}

/** @param {object} fields */
async function save(fields) {
  const name = editing;
  const options = { method: "PUT", body: JSON.stringify(fields) };
  try {
    showEndpoint({ name, answer: await control(`endpoints/${encodeURIComponent(name)}`, options) });
    find("#answer", HTMLDialogElement).close();
  } catch (error) {
    write("#refusal", String(error));
  }
}

settings.addEventListener("reset", () => save({}));
settings.addEventListener("submit", (event) => {
  event.preventDefault();
  const given = [...new FormData(settings)].filter(([, value]) => value !== "");
  const isText = (/** @type {string} */ field) => field === "body" || field === "fails";
  save(Object.fromEntries(given.map(([field, it]) => [field, isText(field) ? it : Number(it)])));
});

for (;;) {
  try {
    (await control("endpoints")).forEach(showEndpoint);
    (await control(`calls?after=${latest}`)).forEach(showCall);
    write("#connection", "Live");
  } catch {
    // Providers that come back have a new log, which counts from 1 again.
    latest = 0;
    for (const list of document.querySelectorAll("ol")) list.replaceChildren();
    write("#connection", "The providers do not answer. Trying again");
  }
  await new Promise((wake) => setTimeout(wake, POLL_MS));
}
