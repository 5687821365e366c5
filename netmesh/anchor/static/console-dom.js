// The one way that the console makes elements. A string becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function button(label, onclick, className = "") {
  return el("button", { type: "button", className, onclick }, label);
}

export function notice(tone, ...children) {
  return el("p", { className: `notice ${tone}`, role: "alert" }, ...children);
}

export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
}

/** A row of tabs. If `choose` returns false, the old tab stays selected. */
export function tabs(labels, choose) {
  const buttons = labels.map((label, index) => {
    const tab = button(label, () => {
      if (tab.ariaPressed === "true" || choose(label) === false) return;
      for (const each of buttons) each.ariaPressed = String(each === tab);
    });
    tab.ariaPressed = String(index === 0);
    return tab;
  });
  return el("div", { className: "tabs" }, buttons);
}
