// The builder of targeting and of a metric's filters. It edits one group, {match, conditions}.
// People's text only ever reaches `value` or `textContent`.
(() => {
  const ORDERS = ["gt", "gte", "lt", "lte"];
  const VERSION = /^v?\d+(\.\d+){0,3}([-+][\w.+-]+)?$/i;
  const LIST_ITEM = /\s*"((?:[^"]|"")*)"\s*(?:,|$)|([^,]+),?/g;

  function make(tag, properties = {}, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  }

  function button(text, ariaLabel, onclick, className = "ma-button small") {
    return make("button", { type: "button", textContent: text, ariaLabel, onclick, className });
  }

  function select(choices, value, ariaLabel) {
    const options = Object.entries(choices).map(([key, text]) => new Option(text, key));
    return Object.assign(make("select", { ariaLabel }, ...options), { value });
  }

  const takesList = (operator) => /^(not_)?in$/.test(operator);
  const takesNothing = (operator) => /^is_(not_)?set$/.test(operator);

  function show(value) {
    const quoted = (item) => (/[,"]/.test(item) ? `"${item.replaceAll('"', '""')}"` : item);
    return Array.isArray(value) ? value.map(String).map(quoted).join(", ") : String(value ?? "");
  }

  // Text becomes a number only if the number is spelt the same, so 2.10 stays as it was typed.
  function read(operator, text) {
    if (takesList(operator)) {
      const items = [...text.matchAll(LIST_ITEM)].map(([, quoted, plain]) => quoted?.replaceAll('""', '"') ?? plain.trim());
      return items.filter(Boolean);
    }
    const isNumber = Number.isFinite(Number(text)) && String(Number(text)) === text;
    return ORDERS.includes(operator) && isNumber ? Number(text) : text;
  }

  // "surely" or "perhaps" if a comparison of numbers looks as if it were meant for versions.
  function meantAsVersion({ attribute, operator, value }) {
    const text = String(value ?? "");
    if (!ORDERS.includes(operator) || !VERSION.test(text)) return null;
    if (/version/i.test(attribute) || Number.isNaN(Number(text))) return "surely";
    return /\.[1-9]\d*0$/.test(text) ? "perhaps" : null;
  }

  function buildConditions(root) {
    const { subject } = root.dataset;
    const operators = JSON.parse(root.dataset.operators);
    const field = root.querySelector("input[type=hidden]");
    const top = asGroup(JSON.parse(field.value || "null") ?? []);
    const parents = new Map();
    let focused = null;

    // Filters are stored as a list, which holds one group if they match "any".
    function asGroup(stored) {
      if (!Array.isArray(stored)) return stored;
      return stored.length === 1 && stored[0].conditions ? stored[0] : { match: "all", conditions: stored };
    }

    function store() {
      field.value = JSON.stringify(top.conditions.length ? top : null);
    }

    function draw() {
      root.querySelector("[data-builder]").replaceChildren(group(top));
    }

    function restructure(focusOn) {
      focused = focusOn;
      store();
      draw();
      root.querySelector(".ma-focus-next")?.focus();
    }

    // A group goes with its last condition.
    function remove(item) {
      const parent = parents.get(item);
      parent.conditions.splice(parent.conditions.indexOf(item), 1);
      if (parent !== top && !parent.conditions.length) remove(parent);
      else restructure(parent);
    }

    const remover = (item, label) => button("close", label, () => remove(item), "ma-icon-button material-symbols-outlined");

    function condition(item) {
      const name = make("input", { value: item.attribute, ariaLabel: subject, placeholder: `${subject}, such as country` });
      const operator = select(operators, item.operator, "Comparison");
      const value = make("input", { value: show(item.value), ariaLabel: "Value" });
      const hint = make("p", { className: "ma-help", role: "status" });
      let mayLead = true;

      function update() {
        Object.assign(item, { operator: operator.value, value: read(operator.value, value.value.trim()) });
        if (takesNothing(item.operator)) delete item.value;
        if (mayLead && meantAsVersion(item) === "surely") compareAsVersions();
        fit();
        store();
      }

      // It is done unasked only once, so that whoever means numbers can choose them again.
      function compareAsVersions() {
        mayLead = false;
        operator.value = `version_${item.operator}`;
        update();
      }

      function fit() {
        value.style.visibility = takesNothing(item.operator) ? "hidden" : "";
        value.placeholder = takesList(item.operator) ? "Values, with commas between" : "Value";
        hint.replaceChildren();
        if (meantAsVersion(item)) {
          hint.append("As numbers, 2.10 comes before 2.9. Is this a version? ", button("Compare as versions", null, compareAsVersions));
        } else if (!mayLead && item.operator.startsWith("version_")) {
          hint.append("Compared as versions, so 2.10 comes after 2.9.");
        }
      }

      name.classList.toggle("ma-focus-next", item === focused);
      name.oninput = () => {
        item.attribute = name.value.trim();
        if (ORDERS.includes(item.operator)) update();
        store();
      };
      operator.onchange = value.oninput = update;
      fit();
      return make("div", { className: "ma-condition" }, name, operator, value, remover(item, "Remove this condition"), hint);
    }

    function group(node) {
      const nested = node !== top;
      const box = make("div", { className: nested ? "ma-stack tight ma-nested" : "ma-stack tight" });
      if (nested || node.conditions.length > 1) {
        const match = select({ all: "All of these must hold", any: "Any one of these must hold" }, node.match ?? "all", "How the conditions combine");
        match.onchange = () => {
          node.match = match.value;
          store();
        };
        box.append(make("div", { className: "ma-match" }, match, nested ? remover(node, "Remove this group") : ""));
      }
      for (const item of node.conditions) {
        parents.set(item, node);
        box.append(item.conditions ? group(item) : condition(item));
      }
      const adder = (text, wrap) =>
        button(text, null, () => {
          const item = { attribute: "", operator: "equals", value: "" };
          node.conditions.push(wrap(item));
          restructure(item);
        });
      const add = adder("Add a condition", (item) => item);
      add.classList.toggle("ma-focus-next", node === focused);
      const nest = node.conditions.length ? adder("Add a group", (item) => ({ match: "any", conditions: [item] })) : "";
      box.append(make("div", { className: "ma-row" }, add, nest));
      return box;
    }

    draw();
  }

  const buildWithin = (parent) => parent.querySelectorAll("[data-conditions]").forEach(buildConditions);
  buildWithin(document);
  document.addEventListener("row-added", ({ target }) => buildWithin(target));
})();
