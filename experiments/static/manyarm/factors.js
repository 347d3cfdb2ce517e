// Counts the combinations on the experiment's form, as its factors are typed.
(() => {
  const factors = document.querySelector("[data-factors]");

  function optionsIn(row) {
    const value = (name) => row.querySelector(`[name$="-${name}"]`).value;
    if (value("kind") !== "range") {
      const lines = value("options").split("\n").filter((line) => line.trim());
      return (lines.length === 1 ? lines[0].split(",").filter((item) => item.trim()) : lines).length;
    }
    const [low, high, step, today] = ["low", "high", "step", "today"].map((name) => parseFloat(value(name)));
    if (!(high > low && step > 0)) return 0;
    const stepsTo = (number) => Number(((number - low) / step).toFixed(9));
    const isListed = Number.isNaN(today) || today === high || (today >= low && today < high && Number.isInteger(stepsTo(today)));
    return Math.ceil(stepsTo(high)) + (isListed ? 1 : 2);
  }

  function count() {
    const counts = [...factors.querySelectorAll("[data-row]")].map(optionsIn).filter(Boolean);
    const total = counts.reduce((product, options) => product * options, 1);
    const sum = counts.length > 1 ? `${counts.join(" × ")} = ` : "";
    const limit = total > factors.dataset.factors ? `, and the most is ${factors.dataset.factors}` : "";
    const text = total > 1 ? `${sum}${total.toLocaleString("en-US")} combinations${limit}` : "";
    const shown = factors.querySelector("[data-combinations]");
    if (shown.textContent !== text) shown.textContent = text;
  }

  for (const type of ["input", "click"]) document.addEventListener(type, count);
  count();
})();
