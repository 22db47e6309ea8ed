// Series are known by number. A family holds those that share figures, such as all the methods.
const { names, families, hidden: opening, widths, pointsPerPixel } = JSON.parse(document.getElementById("choice").textContent);
const panels = [...document.querySelectorAll(".panel")].map((panel) => ({ panel, spec: JSON.parse(panel.querySelector("script").textContent) }));
const views = [];
const numberOf = (button) => Number(button.dataset.number);
const familyOf = (number) => families.find((family) => family.includes(number));
const without = (numbers, others) => numbers.filter((number) => !others.includes(number));
let hidden = opening;

// The buttons of the figure's legend whose series this panel now draws.
function keyOf({ panel, spec }) {
  const drawn = without(spec.usermeta.series, hidden);
  return [...panel.closest("figure").querySelectorAll(".legend button")].filter((each) => drawn.includes(numberOf(each)));
}

function show(numbers) {
  hidden = numbers;
  pointAt(null);
  for (const figure of document.querySelectorAll("figure")) {
    const buttons = [...figure.querySelectorAll(".legend button")];
    for (const button of buttons) button.setAttribute("aria-pressed", !hidden.includes(numberOf(button)));
    const count = without(buttons.map(numberOf), hidden).length;
    figure.querySelector(".count").textContent = count < buttons.length ? `Showing ${count} of ${buttons.length}` : "";
  }
  // On a phone and on paper the legend is often out of sight, so each panel repeats its part of it.
  for (const each of panels) {
    const entries = keyOf(each).map((button) => element("span", ...button.cloneNode(true).childNodes));
    each.panel.querySelector(".key").replaceChildren(...entries);
    each.panel.classList.toggle("empty", !entries.length);
  }
  for (const { view } of views) view.signal("hidden", hidden).signal("focus", -1).runAsync();
}

// The address holds names, not numbers, so that it still means the same once the study has grown.
function choose(numbers) {
  show(numbers);
  const chosen = new URLSearchParams(hidden.map((number) => ["hide", names[number]]));
  history.replaceState("visited", "", `#${hidden.length ? chosen : "hide="}`);
}

function followAddress() {
  const chosen = new URLSearchParams(location.hash.slice(1)).getAll("hide");
  if (chosen.length) choose([...names.keys()].filter((number) => chosen.includes(names[number])));
  return chosen.length;
}

// Only a new address with a choice of its own changes what is shown. A link within the page, and Back, do not.
addEventListener("hashchange", () => {
  if ((history.state || !followAddress()) && hidden !== opening) choose(hidden);
});

for (const button of document.querySelectorAll(".legend button")) {
  const number = numberOf(button);
  const others = without(familyOf(number), [number]);
  const focus = (value) => {
    const figure = button.closest("figure");
    for (const { view, panel } of views) if (figure.contains(panel)) view.signal("focus", value).runAsync();
  };
  button.onclick = () => choose(hidden.includes(number) ? without(hidden, [number]) : [...hidden, number]);
  button.ondblclick = () => {
    const alone = !hidden.includes(number) && !without(others, hidden).length;
    choose([...without(hidden, familyOf(number)), ...(alone ? [] : others)]);
  };
  button.onpointerenter = (event) => event.pointerType === "touch" || focus(hidden.includes(number) ? -1 : number);
  button.onpointerleave = () => focus(-1);
}

for (const button of document.querySelectorAll("[data-show]")) {
  const family = familyOf(numberOf(button.closest("figure").querySelector(".legend button")));
  button.onclick = () => choose([...without(hidden, family), ...(button.dataset.show === "none" ? family : [])]);
}

// A link from a method's row to a panel shows that method.
for (const link of document.querySelectorAll("td a")) {
  link.onclick = () => {
    const number = names.indexOf(link.closest("tr").cells[0].textContent);
    if (document.querySelector(link.hash).matches(".panel") && hidden.includes(number)) choose(without(hidden, [number]));
  };
}

// On a narrow screen a panel is drawn narrower, so that its text keeps its size.
function size({ spec, panel }) {
  const width = Math.max(200, Math.min(spec.width, panel.parentNode.clientWidth - 66));
  return { width, height: Math.min(spec.height, Math.max(280, 0.7 * width)) };
}

addEventListener("resize", () => {
  for (const each of views) {
    const { width, height } = size(each);
    if (width !== each.view.width()) each.view.width(width).height(height).runAsync();
  }
});
if (!followAddress()) show(opening);

async function embed(container, spec) {
  const params = [{ name: "hidden", value: hidden }, { name: "focus", value: -1 }];
  // Only errors are logged: Vega would warn of each panel whose series are all switched off.
  const options = { mode: "vega-lite", renderer: "svg", actions: false, tooltip: false, logLevel: 1 };
  return (await vegaEmbed(container, { ...spec, params }, options)).view;
}

(async () => {
  for (const { panel, spec } of panels) {
    const plot = panel.querySelector(".plot");
    const view = await embed(plot, { ...spec, ...size({ spec, panel }) });
    views.push({ view, panel, spec });
    await view.signal("hidden", hidden).runAsync();  // The reader may have changed the choice meanwhile.
    addTooltips(plot);
    for (const button of panel.querySelectorAll("[data-save]")) {
      button.onclick = () => save({ panel, spec }, button.dataset.save, widths[panel.querySelector("select").value]);
    }
    await new Promise(setTimeout);  // This lets the browser show the top of a long report meanwhile.
  }
})().finally(() => (document.body.dataset.drawn = views.length));
