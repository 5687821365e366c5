// A form for a JSON Schema. What no control fits is typed as JSON, and the provider has the last
// word on validity. A schema is a stranger's, so its size is bounded and no `pattern` of it is run.
//
// A field is {element, read}. `read()` gives undefined if it is empty, and throws Invalid.
// `read({draft: true})` lets what is required be missing.

import { button, el } from "./console-dom.js";

const DEEPEST = 6;
const MOST_FIELDS = 300;

export class Invalid extends Error {
  constructor(control, message) {
    super(message);
    this.control = control;
  }
}

/** The form, filled in from `value`. Its `read()` gives the arguments. */
export function schemaForm(schema, value) {
  const scope = { root: schema, left: MOST_FIELDS };
  const resolved = simplify(schema, schema);
  if (!isForm(resolved) && (resolved.additionalProperties || resolved.anyOf || resolved.oneOf)) {
    return jsonForm(value);
  }
  const group = objectControl(resolved, value, scope, 0);
  if (!isForm(resolved)) group.element.append(hint("Its schema names no arguments."));
  return group;
}

export function jsonForm(value) {
  const { element, read } = jsonControl({}, value);
  Object.assign(element, { ariaLabel: "Arguments as JSON", rows: 8 });
  function readObject() {
    const given = read() ?? {};
    if (isObject(given)) return given;
    throw new Invalid(element, "The arguments are a JSON object, in braces.");
  }
  return { element, read: readObject };
}

function field(name, declared, value, scope, depth, required) {
  const schema = simplify(declared, scope.root);
  scope.left--;
  const needed = required && schema.default === undefined && !schema.nullable;
  const control = controlFor(schema, value, scope, depth, needed);
  const isGroup = control.element.tagName === "DIV";
  const caption = [
    el("strong", { className: "code" }, name),
    el("small", {}, typeName(schema), required && el("em", {}, " required")),
  ];
  const about = typeof schema.description === "string" && hint(schema.description);
  if (!isGroup) control.element.ariaLabel = name;
  const element = isGroup
    ? el("fieldset", {}, el("legend", {}, caption), about, control.element)
    : el("label", { className: "field" }, el("span", {}, caption), about, control.element);
  return {
    element,
    read(options) {
      const given = control.read(options);
      if (given !== undefined || !required || options?.draft) return given;
      if (!needed) return schema.default ?? null;
      if (schema.type === "array" && isGroup) return [];
      throw new Invalid(control.element, `${name} is required.`);
    },
  };
}

function controlFor(schema, value, scope, depth, required) {
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  const kind = schema.type === "integer" ? "number" : schema.type;
  const fits = (test) => value === undefined || test;
  if (Array.isArray(choices) && fits(choices.includes(value))) {
    return choiceControl(schema, choices, value);
  }
  if (kind === "string" && fits(value && typeof value === kind)) return textControl(schema, value);
  if (kind === "number" && fits(typeof value === kind)) return numberControl(schema, value);
  if (depth < DEEPEST && scope.left > 0) {
    if (isForm(schema) && fits(isObject(value))) {
      if (required) return objectControl(schema, value, scope, depth + 1);
      return optionalControl(value, (given) => objectControl(schema, given, scope, depth + 1));
    }
    if (kind === "array" && isObject(schema.items) && fits(Array.isArray(value) && value.length)) {
      return arrayControl(schema, value ?? [], scope, depth + 1);
    }
  }
  return jsonControl(schema, value);
}

function objectControl(schema, value = {}, scope, depth) {
  const declared = new Map(Object.entries(isForm(schema) ? schema.properties : {}));
  const given = new Map(Object.entries(value));
  const needed = new Set(Array.isArray(schema.required) ? schema.required : []);
  const names = [...new Set([...declared.keys(), ...given.keys()])];
  if (names.length > MOST_FIELDS) return jsonControl({}, value);
  const fields = names.map((name) =>
    field(name, declared.get(name), given.get(name), scope, depth, needed.has(name)),
  );
  return {
    element: el("div", { className: "fields" }, fields.map((each) => each.element)),
    read(options) {
      const pairs = fields.map((each, index) => [names[index], each.read(options)]);
      return Object.fromEntries(pairs.filter(([, each]) => each !== undefined));
    },
  };
}

/** An object that is absent until asked for, which also ends a schema that refers to itself. */
function optionalControl(value, make) {
  const element = el("div", { className: "fields" });
  let inner;
  function become(control) {
    inner = control;
    const toggle = inner
      ? button("Leave out", () => become(), "quiet")
      : button("Fill in", () => focusIn(become(make())));
    element.replaceChildren(...(inner ? [inner.element, toggle] : [toggle]));
    return element;
  }
  become(value && make(value));
  return { element, read: (options) => inner?.read(options) };
}

function arrayControl(schema, values, scope, depth) {
  const items = new Set();
  const more = button("Add an item", () => focusIn(add()));
  const element = el("div", { className: "fields" }, more);
  function add(value) {
    const item = field("item", schema.items, value, { ...scope, left: MOST_FIELDS }, depth, true);
    const remove = button("Remove", () => items.delete(item) && row.remove(), "quiet");
    const row = el("div", { className: "item" }, item.element, remove);
    items.add(item);
    more.before(row);
    return row;
  }
  for (const value of values) add(value);
  const readAll = (options) => [...items].map((each) => each.read(options) ?? null);
  return { element, read: (options) => (items.size ? readAll(options) : undefined) };
}

function choiceControl(schema, choices, value) {
  const none = schema.default === undefined ? "" : `Default: ${shown(schema.default)}`;
  const labels = [none, ...choices.map(shown)];
  const element = el("select", {}, labels.map((label) => el("option", {}, label)));
  element.selectedIndex = choices.indexOf(value) + 1;
  return { element, read: () => choices[element.selectedIndex - 1] };
}

function textControl(schema, value = "") {
  const element = el("textarea", { ...typing(schema), rows: 1, value });
  return { element, read: () => element.value || undefined };
}

function numberControl(schema, value) {
  const element = el("input", { ...typing(schema), value: value ?? "" });
  if (schema.minimum >= 0) element.inputMode = "decimal";
  function read() {
    const text = element.value.trim();
    if (!text) return undefined;
    const number = Number(text);
    const whole = schema.type === "integer";
    if (!Number.isFinite(number) || (whole && !Number.isInteger(number))) {
      throw new Invalid(element, whole ? "Enter a whole number." : "Enter a number, such as 1.5.");
    }
    if (number < (schema.minimum ?? number)) {
      throw new Invalid(element, `The least is ${schema.minimum}.`);
    }
    if (number > (schema.maximum ?? number)) {
      throw new Invalid(element, `The most is ${schema.maximum}.`);
    }
    return exact(element, number, text);
  }
  return { element, read };
}

function jsonControl(schema, value) {
  const placeholder = schema.default === undefined ? "JSON" : JSON.stringify(schema.default);
  const element = el("textarea", { ...typing({}), className: "code", rows: 1, placeholder });
  element.value = JSON.stringify(value, null, 2) ?? "";
  function read() {
    if (!element.value.trim()) return undefined;
    try {
      return JSON.parse(element.value, (_, each, context) =>
        typeof each === "number" ? exact(element, each, context?.source ?? `${each}`) : each,
      );
    } catch (error) {
      if (error instanceof Invalid) throw error;
      throw new Invalid(element, `This is not JSON, in which text needs quotes: ${error.message}`);
    }
  }
  return { element, read };
}

/** JavaScript would silently send a neighbour of a long integer, such as an id. */
function exact(control, number, text) {
  if (Number.isFinite(number) && (Number.isSafeInteger(number) || /[.e]/i.test(text))) return number;
  throw new Invalid(control, `${text} is too large for a browser to send exactly.`);
}

/** Follow a local `$ref`, and see through the wrappers that generators put around one type. */
function simplify(declared, root) {
  let schema = isObject(declared) ? declared : {};
  for (let step = 0; step < DEEPEST; step++) {
    const { $ref, anyOf, oneOf, allOf, ...own } = schema;
    const branches = [anyOf ?? oneOf ?? allOf ?? []].flat();
    const real = branches.filter((each) => each?.type !== "null");
    if (typeof $ref === "string" && $ref.startsWith("#")) {
      const target = $ref.split("/").slice(1).reduce((at, key) => at?.[key], root);
      schema = { ...(isObject(target) && target), ...own };
    } else if (real.length === 1 && isObject(real[0])) {
      schema = { ...real[0], nullable: branches.length > 1, ...own };
    } else {
      break;
    }
  }
  if ("const" in schema) return { ...schema, enum: [schema.const] };
  const types = [schema.type].flat().filter((each) => each !== "null");
  if (types.length !== 1 || !Array.isArray(schema.type)) return schema;
  return { ...schema, type: types[0], nullable: schema.type.length > 1 };
}

function typeName({ type, format }) {
  return [type, format].flat().filter((each) => typeof each === "string").join(", ");
}

function typing({ default: preset }) {
  const placeholder = preset === undefined || preset === null ? "" : shown(preset);
  return { placeholder, spellcheck: false, autocapitalize: "off", autocomplete: "off" };
}

const focusIn = (element) => element.querySelector("input, textarea, select")?.focus();
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const isForm = (schema) => isObject(schema.properties) && Object.keys(schema.properties).length > 0;
const shown = (value) => (typeof value === "string" && value ? value : JSON.stringify(value));
const hint = (text) => el("span", { className: "hint" }, text);
