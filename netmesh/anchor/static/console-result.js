// What a tool answers, shown as text. Nothing in it is followed, fetched or run.

import { button, el } from "./console-dom.js";

const LONGEST_SHOWN = 100_000;
const DEEPEST_INDENT = 20;
const MEDIA = /^(image\/(png|jpeg|gif|webp|avif)|audio\/[a-z0-9.+-]+)$/;
const TOKEN = /("(?:[^"\\]|\\.)*")(\s*:)?|[{[]\s*[}\]]|[{}[\],]|[^\s{}[\],"]+/g;

/** The blocks of an MCP result. Servers repeat structured content as text, so that is folded. */
export function resultView({ content, structuredContent }) {
  const blocks = content.map(blockView);
  if (structuredContent === undefined) {
    return blocks.length ? blocks : [el("p", { className: "hint" }, "The result is empty.")];
  }
  const structured = jsonView(structuredContent);
  if (!blocks.length) return [structured];
  return [...blocks, el("details", {}, el("summary", {}, "Structured content"), structured)];
}

export const jsonView = (value) => textView(JSON.stringify(value) ?? "null");

function blockView(block) {
  const { type, text, data, mimeType, resource } = block ?? {};
  if (type === "text" && typeof text === "string") return textView(text);
  if (typeof data === "string" && typeof mimeType === "string" && MEDIA.test(mimeType)) {
    const src = `data:${mimeType};base64,${data}`;
    if (mimeType.startsWith("audio")) return el("audio", { src, controls: true });
    return el("img", { src, alt: "An image from the tool" });
  }
  if (typeof resource?.text !== "string" || typeof resource.uri !== "string") return jsonView(block);
  return el("div", {}, el("p", { className: "hint code" }, resource.uri), textView(resource.text));
}

function textView(text) {
  const isCut = text.length > LONGEST_SHOWN;
  const shown = !isCut && isJson(text) ? indented(text) : text.slice(0, LONGEST_SHOWN);
  const copy = button("Copy", () => copyText(text, copy), "quiet");
  const note = `The first ${LONGEST_SHOWN.toLocaleString()} of ${text.length.toLocaleString()} characters.`;
  return el(
    "div",
    { className: "block" },
    copy,
    el("pre", { tabIndex: 0 }, shown),
    isCut && el("p", { className: "hint" }, note, button("Save all", () => saveText(text), "quiet")),
  );
}

function isJson(text) {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/** From the tokens and not the parsed value, which would round long numbers. */
function indented(json) {
  const out = document.createDocumentFragment();
  const line = (depth) => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  let depth = 0;
  for (const [token, string, colon] of json.matchAll(TOKEN)) {
    if (colon) out.append(el("span", { className: "key" }, string), ": ");
    else if (token === ",") out.append(token + line(depth));
    else if (token === "{" || token === "[") out.append(token + line(++depth));
    else if (token === "}" || token === "]") out.append(line(--depth) + token);
    else out.append(el("span", { className: string ? "string" : "literal" }, token));
  }
  return out;
}

async function copyText(text, control) {
  const done = navigator.clipboard.writeText(text);
  control.textContent = await done.then(() => "Copied", () => "Not allowed");
  setTimeout(() => (control.textContent = "Copy"), 1500);
}

function saveText(text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  el("a", { href, download: "result.txt" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
