// The set-up pages: parts that show on a condition, rows that come and go, and the experiment
// form's hints. People's text only ever reaches `value` or `textContent`.
(() => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const control = (name) => document.querySelector(`main [name="${name}"]:is(:checked, :not([type="radio"]))`);
  const valueOf = (name) => control(name)?.value ?? "";

  // data-when="name=a,b" shows an element while that control holds one of the values; != hides it.
  // Whatever holds an error stays in sight, or nobody could mend it.
  function reveal() {
    for (const element of all("[data-when]")) {
      const [, name, not, values] = element.dataset.when.match(/^([\w-]+)(!?)=(.*)$/);
      const applies = values.split(",").includes(valueOf(name)) !== Boolean(not);
      element.hidden = !applies && !element.querySelector(".ma-error");
    }
  }

  function addRow(rows) {
    const id = `new${Date.now()}${all("[data-row]", rows).length}`;
    const list = rows.querySelector("ol");
    list.insertAdjacentHTML("beforeend", rows.querySelector("template").innerHTML.replaceAll("__new__", id));
    list.lastElementChild.dispatchEvent(new Event("row-added", { bubbles: true }));
    list.lastElementChild.querySelector("input:not([type=hidden]), select").focus();
  }

  function limitRows() {
    for (const rows of all("[data-rows]")) {
      const count = all("[data-row]", rows).length;
      for (const button of all("[data-add]", rows)) button.disabled = count >= (rows.dataset.most ?? Infinity);
      for (const button of all("[data-remove]", rows)) button.disabled = count <= (rows.dataset.fewest ?? 0);
    }
  }

  // The clipboard needs HTTPS or localhost. Elsewhere the text is selected, ready for the keys.
  async function copy(button) {
    const source = document.querySelector(button.dataset.copy);
    const label = button.lastElementChild;
    try {
      await navigator.clipboard.writeText(source.textContent);
      label.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(source);
      label.textContent = "Selected: press Ctrl+C";
    }
    setTimeout(() => (label.textContent = "Copy"), 3000);
  }

  const slug = (name) =>
    name.normalize("NFKD").replace(/[^\w\s-]/g, "").toLowerCase().replace(/[-\s]+/g, "-").replace(/^[-_]+|[-_]+$/g, "");
  const figure = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 4 }).format;

  function suggestKeys() {
    for (const key of all('main input[name$="key"]')) {
      key.placeholder = slug(valueOf(key.name.replace(/key$/, "name"))) || "Made from the name";
    }
  }

  function guideDefinition(form) {
    const rateMetrics = JSON.parse(form.dataset.rateMetrics);
    const rateKinds = JSON.parse(form.dataset.rateKinds);
    const colours = form.dataset.colours.split(" ");
    const isRate = () => (valueOf("metric") === "+" ? rateKinds.includes(valueOf("kind")) : !valueOf("metric") || rateMetrics.includes(valueOf("metric")));
    const filled = {};
    let asked = "";

    function explain() {
      all("[data-mark]", form).forEach((mark, index) => mark.style.setProperty("--arm", colours[index]));
      for (const row of all(".ma-guardrail-row", form)) {
        const rate = rateMetrics.includes(row.querySelector("select").value);
        row.querySelector(".ma-with-unit span").textContent = rate ? "% points" : "per unit";
      }
      const sign = isRate() ? "%" : "";
      control("baseline").nextElementSibling.textContent = sign || "per unit";
      control("change_unit").options[1].text = sign ? "percentage points" : "the metric's own units";
      const level = parseFloat(valueOf("baseline"));
      const change = parseFloat(valueOf("change")) * (valueOf("change_unit") === "relative" ? Math.abs(level) / 100 : 1);
      const meaning = form.querySelector("[data-meaning]");
      const text = `From ${figure(level)}${sign}, you care about a move to ${figure(level + change)}${sign} or ${figure(level - change)}${sign}. Smaller changes take much longer to find.`;
      meaning.hidden = !(change > 0 && Number.isFinite(level));
      if (meaning.textContent !== text) meaning.textContent = text;
    }

    // History fills a field only while it is empty or still holds history's last answer.
    async function recall() {
      const query = String(new URLSearchParams(["metric", "event", "kind", "window_hours"].map((name) => [name, valueOf(name)])));
      const ready = valueOf("metric") === "+" ? valueOf("event") : valueOf("metric");
      if (!form.dataset.baselineUrl || !ready || query === asked) return;
      asked = query;
      const past = await fetch(`${form.dataset.baselineUrl}?${query}`).then((reply) => reply.json()).catch(() => ({}));
      if (query !== asked) return;
      const level = past.mean == null ? "" : Number((past.mean * (isRate() ? 100 : 1)).toPrecision(3));
      for (const [name, value] of [["baseline", level], ["daily_units", past.daily_units ?? ""]]) {
        if (["", filled[name]].includes(valueOf(name))) control(name).value = filled[name] = String(value);
      }
      const found = [level !== "" && `${figure(level)}${isRate() ? "%" : " per unit"}`, past.source && `${figure(past.daily_units)} units a day`];
      form.querySelector("[data-history]").textContent = past.source
        ? `History suggests ${found.filter(Boolean).join(" and ")}, from ${past.source}.`
        : "There is no history for this yet. A rough guess is enough.";
      explain();
    }

    for (const type of ["input", "click"]) document.addEventListener(type, explain);
    form.addEventListener("change", recall);
    explain();
    if (!valueOf("baseline")) recall();
  }

  // A window that is still the last measure's usual one moves to the new measure's.
  for (const measure of all("[data-windows]")) {
    const windows = JSON.parse(measure.dataset.windows);
    const usual = () => windows[measure.value] ?? windows[""];
    let last = usual();
    measure.addEventListener("input", () => {
      if (valueOf("window_hours") === last) control("window_hours").value = usual();
      last = usual();
    });
  }

  function refresh() {
    reveal();
    limitRows();
    suggestKeys();
  }

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("main button[type=button]");
    if (!button) return;
    const [row, rows] = [button.closest("[data-row]"), button.closest("[data-rows]")];
    if ("add" in button.dataset) addRow(rows);
    if ("up" in button.dataset) row.previousElementSibling?.before(row);
    if ("remove" in button.dataset) row.remove();
    if ("copy" in button.dataset) copy(button);
    if ("event" in button.dataset) {
      control("event").value = button.dataset.event;
      control("event").dispatchEvent(new Event("change", { bubbles: true }));
    }
    refresh();
    if ("up" in button.dataset) (row.previousElementSibling ? button : row.querySelector("input:not([type=hidden]), select")).focus();
    if ("remove" in button.dataset) rows.querySelector("[data-add]").focus();
  });
  for (const type of ["input", "htmx:afterSwap"]) document.addEventListener(type, refresh);

  refresh();
  all("[data-definition]").forEach(guideDefinition);
  for (const fold of all("main details:has(.ma-error)")) fold.open = true;
  // The theme keeps the page hidden until it has started, and nothing hidden takes the focus.
  addEventListener("load", () => {
    const wrong = all('main [aria-invalid="true"]').find((input) => input.checkVisibility());
    (wrong ?? document.querySelector("[data-problems]"))?.focus();
  });
})();
