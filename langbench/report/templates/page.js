const views = [];
const buttons = [...document.querySelectorAll(".legend button")];
const numberOf = (button) => Number(button.dataset.number);
let hidden = [];

function hide(numbers) {
  hidden = numbers;
  for (const button of buttons) button.setAttribute("aria-pressed", !hidden.includes(numberOf(button)));
  for (const { view } of views) view.signal("hidden", hidden).signal("focus", -1).runAsync();
}

for (const button of buttons) {
  const number = numberOf(button);
  const figure = button.closest("figure");
  const others = [...button.parentNode.children].map(numberOf).filter((other) => other !== number);
  const focus = (value) => {
    for (const { view, panel } of views) if (figure.contains(panel)) view.signal("focus", value).runAsync();
  };
  button.onclick = () => hide(hidden.includes(number) ? hidden.filter((other) => other !== number) : [...hidden, number]);
  button.ondblclick = () => hide(others.every((other) => hidden.includes(other)) ? [] : others);
  button.onmouseenter = () => focus(hidden.includes(number) ? -1 : number);
  button.onmouseleave = () => focus(-1);
}

(async () => {
  for (const panel of document.querySelectorAll(".panel")) {
    const spec = JSON.parse(panel.textContent);
    const { view } = await vegaEmbed(panel, spec, { mode: "vega-lite", renderer: "svg", actions: false });
    view.logLevel(1);  // errors only: it would warn of each panel whose series are all switched off
    views.push({ view, panel });
    if (hidden.length) await view.signal("hidden", hidden).runAsync();
    await new Promise(setTimeout);  // lets the browser show the top of a long report meanwhile
  }
})().finally(() => (document.body.dataset.drawn = views.length));
