// A point's values, for the mouse, a finger and the keyboard. Vega keeps each symbol's record in `__data__`.
const tooltip = document.getElementById("vg-tooltip-element");
const recordOf = (symbol) => symbol.__data__?.datum;
let pointed = null;

function centre(symbol) {
  const box = symbol.getBoundingClientRect();
  return [box.left + box.width / 2, box.top + box.height / 2];
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function pointAt(symbol) {
  if (symbol === pointed) return;
  pointed?.classList.remove("pointed");
  pointed = symbol;
  tooltip.classList.toggle("visible", Boolean(symbol));
  tooltip.style.left = tooltip.style.top = 0;
  if (!symbol) return tooltip.replaceChildren();
  symbol.classList.add("pointed");
  const { name, tip } = recordOf(symbol);
  const lines = tip.flatMap(([key, value]) => [element("dt", key), element("dd", value)]);
  tooltip.replaceChildren(element("b", name), element("dl", ...lines));
  const [x, y] = centre(symbol);
  const { clientWidth, clientHeight } = document.documentElement;
  const below = y + 14 + tooltip.offsetHeight < clientHeight;
  tooltip.style.left = `${scrollX + Math.max(4, Math.min(x + 14, clientWidth - tooltip.offsetWidth - 4))}px`;
  tooltip.style.top = `${scrollY + (below ? y + 14 : y - 14 - tooltip.offsetHeight)}px`;
}

function addTooltips(plot) {
  const symbols = () => [...plot.querySelectorAll(".mark-symbol path")].filter((symbol) => recordOf(symbol)?.tip);

  function nearest(event, reach) {
    let found = recordOf(event.target)?.tip ? event.target : null;
    for (const symbol of symbols()) {
      const [x, y] = centre(symbol);
      const distance = Math.hypot(x - event.clientX, y - event.clientY);
      if (distance < reach) [found, reach] = [symbol, distance];
    }
    return found;
  }

  function curves() {
    const byName = new Map();
    for (const symbol of symbols()) {
      const { name, x, y } = recordOf(symbol);
      if (!byName.has(name)) byName.set(name, new Map());
      // A ring and the point under it are one stop.
      if (!byName.get(name).has(`${x} ${y}`)) byName.get(name).set(`${x} ${y}`, symbol);
    }
    return [...byName.values()].map((points) => [...points.values()]);
  }

  plot.addEventListener("pointermove", (event) => event.pointerType === "touch" || pointAt(nearest(event, 12)));
  plot.addEventListener("click", (event) => pointAt(nearest(event, 28)));
  plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || pointAt(null));
  plot.addEventListener("blur", () => pointAt(null));
  plot.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
    if (event.key === "Escape") pointAt(null);
    const all = move ? curves() : [];
    if (!all.length) return;
    event.preventDefault();
    const current = all.findIndex((points) => points.includes(pointed));
    if (current < 0) return pointAt(all[0][0]);
    const points = all[(current + move[0] + all.length) % all.length];
    pointAt(points[Math.max(0, Math.min(all[current].indexOf(pointed) + move[1], points.length - 1))]);
  });
}
