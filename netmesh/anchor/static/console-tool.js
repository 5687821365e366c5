// One tool's pane: what it is, its arguments, and its latest call.

import { button, el, notice, sentence, tabs } from "./console-dom.js";
import { Invalid, jsonForm, schemaForm } from "./console-form.js";
import { jsonView, resultView } from "./console-result.js";

const KEPT_ITEMS = 200;

export function toolPane(client, tool) {
  let running = null;
  const editor = argumentEditor(tool);
  const outcome = el("section", { className: "outcome", ariaLabel: "Result" });
  const call = el("button", { className: "primary" }, "Call");
  const cancel = Object.assign(button("Cancel", () => running.abort()), { hidden: true });
  const actions = el("div", { className: "actions" }, call, cancel);
  const form = el("form", { noValidate: true }, editor.element, actions);

  form.onsubmit = async (event) => {
    event.preventDefault();
    const input = running ? undefined : editor.read();
    if (input === undefined) return;
    running = new AbortController();
    [call.disabled, cancel.hidden] = [true, false];
    await run(client, tool, input, running.signal, outcome);
    running = null;
    [call.disabled, cancel.hidden] = [false, true];
  };
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  };

  const element = el(
    "article",
    {},
    el("h2", {}, tool.name),
    el("p", { className: "hint code" }, tool.cap_id, tool.member && ` on ${tool.member}`),
    tool.description && el("p", { className: "about" }, tool.description),
    el("div", { className: "work" }, form, outcome),
  );
  return { element, isBusy: () => running !== null };
}

/** The arguments as a form or as JSON, with the schemas beside them. */
function argumentEditor(tool) {
  let [mode, editor] = ["Form", schemaForm(tool.input_schema, {})];
  const body = el("div", {}, editor.element);
  const complaint = Object.assign(notice("bad"), { hidden: true });

  function read(options) {
    complaint.hidden = true;
    try {
      return editor.read(options);
    } catch (error) {
      if (!(error instanceof Invalid)) throw error;
      body.replaceChildren(editor.element);
      error.control.ariaInvalid = "true";
      error.control.focus();
      Object.assign(complaint, { textContent: error.message, hidden: false });
    }
  }

  function choose(label) {
    if (label !== "Schema" && label !== mode) {
      const value = read({ draft: true });
      if (value === undefined) return false;
      editor = label === "Form" ? schemaForm(tool.input_schema, value) : jsonForm(value);
      mode = label;
    }
    body.replaceChildren(...(label === "Schema" ? schemas(tool) : [editor.element]));
  }

  body.oninput = ({ target }) => {
    target.ariaInvalid = null;
    complaint.hidden = true;
  };
  return { element: el("div", {}, tabs(["Form", "JSON", "Schema"], choose), body, complaint), read };
}

function schemas({ input_schema, output_schema }) {
  const named = Object.entries({ Input: input_schema, Output: output_schema });
  return named.flatMap(([name, schema]) => (schema ? [el("h3", {}, name), jsonView(schema)] : []));
}

async function run(client, tool, input, signal, outcome) {
  const began = performance.now();
  const verdict = el("h3", { className: "verdict", role: "status" }, "Running…");
  const detail = el("span", { className: "hint" });
  const bar = el("progress", { ariaLabel: "Progress" });
  const blocks = el("div", { className: "blocks" });
  outcome.replaceChildren(el("div", { className: "row" }, verdict, detail), bar, blocks);

  function onprogress({ progress, total, message }) {
    if (total > 0) Object.assign(bar, { max: total, value: progress });
    detail.textContent = message || (total > 0 ? `${progress} of ${total}` : progress);
  }

  let [tone, title, note] = ["good", "Result", ""];
  try {
    if (tool.streaming) {
      let count = 0;
      for await (const item of client.stream(tool.cap_id, input, { signal, onprogress })) {
        blocks.append(jsonView(item));
        if (++count > KEPT_ITEMS) blocks.firstChild.remove();
        note = count > KEPT_ITEMS ? `the last ${KEPT_ITEMS} of ${count} items` : `${count} items`;
        detail.textContent = note;
      }
    } else {
      const result = await client.invoke(tool.cap_id, input, { signal, onprogress });
      if (result.isError) [tone, title] = ["bad", "The tool reported an error"];
      blocks.append(...resultView(result));
    }
  } catch (error) {
    [tone, title] = signal.aborted ? ["warn", "Cancelled"] : ["bad", "The call failed"];
    const effect = error.mayHaveRun === false ? "The tool did not run." : "The tool may have run.";
    blocks.append(notice(tone, !signal.aborted && `${sentence(error.message)} `, effect));
  }
  bar.remove();
  verdict.textContent = title;
  verdict.classList.add(tone);
  detail.textContent = [note, duration(performance.now() - began)].filter(Boolean).join(", ");
  verdict.scrollIntoView({ block: "nearest" });
}

function duration(ms) {
  return ms < 1000 ? `${Math.ceil(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}
