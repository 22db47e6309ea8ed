// A panel as a file: what it shows now, over a key to those series and their marks.
function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  return made;
}

function wrap(text, width, ruler) {
  const lines = [];
  for (const word of text.split(" ")) {
    const longer = `${lines.at(-1)} ${word}`;
    if (lines.length && ruler.measureText(longer).width <= width) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  return lines;
}

async function picture(spec) {
  const view = await embed(document.createElement("div"), spec);
  const svg = await view.toSVG();
  view.finalize();
  return new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
}

// Only drawing it shows how much room the labels take. The plot makes up the difference.
async function fitted(spec, pixels) {
  const width = pixels - 60;
  const first = { ...spec, width, height: Math.min(0.75 * width, 320) };
  return picture({ ...first, width: Math.floor(width + pixels - (await picture(first)).getAttribute("width")) });
}

// Each entry of the key is a text, and the outline of its curve if it has one.
function withKey(drawn, entries, pixels, font) {
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = `11px ${font}`;
  const svg = svgElement("svg", {});
  svg.append(svgElement("rect", { width: "100%", height: "100%", fill: "white" }), drawn);
  let width = Math.max(pixels, drawn.getAttribute("width"));
  let [x, y] = [10, Number(drawn.getAttribute("height")) + 10];
  for (const [text, outline] of entries) {
    const indent = outline ? 40 : 0;
    const lines = wrap(text, width - indent - 15, ruler);
    const length = indent + Math.max(...lines.map((line) => ruler.measureText(line).width));
    if (x > 10 && (lines.length > 1 || x + length > width - 5)) [x, y] = [10, y + 16];
    if (outline) svg.appendChild(outline.cloneNode()).setAttribute("transform", `translate(${x + 17} ${y}) scale(3)`);
    lines.forEach((line, index) => {
      const place = { x: x + indent, y: y + 4 + 13 * index };
      svg.appendChild(svgElement("text", { ...place, "font-size": 11, "font-family": font })).textContent = line;
    });
    width = Math.max(width, Math.ceil(x + length));
    [x, y] = [lines.length > 1 ? width : x + length + 15, y + 13 * (lines.length - 1)];
  }
  svg.setAttribute("viewBox", `0 0 ${width} ${y + 14}`);
  return { svg, width, height: y + 14 };
}

async function asPng(text, width, height) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(text)}`;
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

// With a width in `points` the text is 8 points, and a PNG has 600 dots an inch.
async function save({ panel, spec }, format, points) {
  const bare = { ...spec, title: { text: panel.dataset.title && spec.title.text, frame: "bounds" } };
  const pixels = points ? points / pointsPerPixel : 0;
  const drawn = await (points ? fitted(bare, pixels) : picture(bare));
  const curves = keyOf({ panel, spec }).map((button) => [button.textContent, button.querySelector("path")]);
  const marks = spec.usermeta.keys.filter(([, numbers]) => without(numbers, hidden).length).map(([text]) => [text]);
  const { svg, width, height } = withKey(drawn, [...curves, ...marks], pixels, spec.config.font);
  const [across, unit, dots] = points ? [points, "pt", 600 / 72] : [width, "", 3];
  const down = (across * height) / width;
  svg.setAttribute("width", across + unit);
  svg.setAttribute("height", down + unit);
  const text = new XMLSerializer().serializeToString(svg);
  const file = format === "png" ? await asPng(text, Math.round(dots * across), Math.round(dots * down)) : new Blob([text], { type: "image/svg+xml" });
  const name = `${panel.closest("figure").id}-${panel.dataset.title}`.replace(/[^\p{L}\p{N}=]+/gu, "-").slice(0, 120);
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${name}.${format}` }).click();
}
