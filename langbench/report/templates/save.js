// A panel as a file: what it shows now, over a legend of those series.
function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  return made;
}

async function withLegend(view, buttons, font) {
  const drawn = new DOMParser().parseFromString(await view.toSVG(), "image/svg+xml").documentElement;
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = `11px ${font}`;
  const lengths = buttons.map((button) => 55 + ruler.measureText(button.textContent).width);
  const width = Math.ceil(Math.max(Number(drawn.getAttribute("width")), 10 + Math.max(0, ...lengths)));
  const svg = svgElement("svg", { width });
  svg.append(svgElement("rect", { width: "100%", height: "100%", fill: "white" }), drawn);
  let [x, y] = [10, Number(drawn.getAttribute("height")) + 10];
  buttons.forEach((button, index) => {
    if (x + lengths[index] > width) [x, y] = [10, y + 16];
    const key = button.querySelector("path").cloneNode();
    key.setAttribute("transform", `translate(${x + 17} ${y}) scale(3)`);
    const name = svgElement("text", { x: x + 40, y: y + 4, "font-size": 11, "font-family": font });
    name.textContent = button.textContent;
    svg.append(key, name);
    x += lengths[index];
  });
  svg.setAttribute("height", y + 14);
  svg.setAttribute("viewBox", `0 0 ${width} ${y + 14}`);
  return new XMLSerializer().serializeToString(svg);
}

async function asPng(svg) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width: 3 * image.width, height: 3 * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

async function save({ view, panel, spec }, format) {
  const figure = panel.closest("figure");
  const numbers = new Set(spec.layer.flatMap((layer) => layer.data.values.map((record) => record.number)));
  const shown = [...figure.querySelectorAll('.legend button[aria-pressed="true"]')];
  await view.signal("focus", -1).runAsync();
  const svg = await withLegend(view, shown.filter((each) => numbers.has(Number(each.dataset.number))), spec.config.font);
  const file = format === "png" ? await asPng(svg) : new Blob([svg], { type: "image/svg+xml" });
  const name = `${figure.id}-${panel.dataset.title}`.replace(/[^\p{L}\p{N}=]+/gu, "-").slice(0, 120);
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${name}.${format}` }).click();
}
