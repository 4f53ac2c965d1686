// Parallel coordinates with brushing, in SVG. Those of plotly.js need WebGL, which a remote desktop
// on a login node often lacks, and cannot be used by keyboard.

import { fill } from "../dom.js";
import { compareText, formatNumber, formatValue } from "../format.js";

const [width, height, side, top, bottom] = [1000, 300, 70, 56, 280];
/** A run with no number on an axis passes above its top. */
const outside = 1.1;
const keyStep = 0.05;

function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, ...children);
}

const heightOf = (share) => bottom - share * (bottom - top);

/**
 * Returns an axis for one value of each run, with each one's share of the axis from 0 to 1, and the
 * `ticks`. Unless `isNumeric`, an axis with any text has `categories`. Numbers over two powers of
 * ten get a logarithmic scale.
 */
export function dimensionOf(name, values, isNumeric = false) {
  const isNumber = (value) =>
    /^(number|string)$/.test(typeof value) && value !== "" && Number.isFinite(Number(value));
  const given = values.filter((value) => value !== undefined);
  if (!isNumeric && !given.every(isNumber)) {
    const categories = [...new Set(given.map(formatValue))].sort(compareText);
    const shareOf = (text) => (categories.indexOf(text) + 0.5) / categories.length;
    return {
      name,
      values,
      categories,
      shares: values.map((value) => (value === undefined ? value : shareOf(formatValue(value)))),
      ticks: categories.map((text) => ({ text, share: shareOf(text) })),
    };
  }
  const numbers = [...new Set(given.filter(isNumber).map(Number))].sort((one, two) => one - two);
  const isLogarithmic = numbers[0] > 0 && numbers.at(-1) >= 100 * numbers[0];
  const [scale, unscale] = isLogarithmic ? [Math.log, Math.exp] : [Number, Number];
  const [low, high] = [scale(numbers[0]), scale(numbers.at(-1))];
  const shareOf = (value) => (low === high ? 0.5 : (scale(value) - low) / (high - low));
  const even = [0, 0.25, 0.5, 0.75, 1].map((share) => unscale(low + share * (high - low)));
  const marked = numbers.length <= 8 && !isNumeric ? numbers : numbers.length > 0 ? even : [];
  return {
    name,
    values,
    isLogarithmic,
    shares: values.map((value) => (isNumber(value) ? shareOf(Number(value)) : undefined)),
    ticks: marked.map((value) => ({
      value,
      text: formatNumber(marked === numbers ? value : Number(value.toPrecision(3))),
      share: shareOf(value),
    })),
  };
}

/**
 * `lines` has a `title` and a `colour` for each run. `brushes` holds two shares by an axis' name, and
 * is changed in place. `onBrush` gets, for each run, whether it passes through all the brushes.
 */
export class ParallelCoordinates {
  #dimensions;
  #brushes;
  #onBrush;
  #paths;
  #marks = [];

  constructor(dimensions, lines, brushes, onBrush) {
    this.#dimensions = dimensions;
    this.#brushes = brushes;
    this.#onBrush = onBrush;
    const across = (index) => side + (index * (width - 2 * side)) / (dimensions.length - 1);
    this.#paths = lines.map(({ title, colour }, row) => {
      const points = dimensions.map((one, at) => [
        across(at),
        heightOf(one.shares[row] ?? outside),
      ]);
      const looks = { fill: "none", stroke: colour, "stroke-width": 1.4 };
      return svg("polyline", { points: points.join(" "), ...looks }, svg("title", {}, title));
    });
    const axes = dimensions.map((dimension, index) => this.#axisFor(dimension, across(index)));
    const font = { "font-size": 11, "font-family": "Helvetica, Arial, sans-serif" };
    this.element = svg("svg", { viewBox: `0 0 ${width} ${height}`, ...font }, this.#paths, axes);
    this.#show();
  }

  #axisFor({ name, ticks, shares, values }, x) {
    const label = (text, attributes, length) =>
      svg(
        "text",
        { fill: "currentColor", ...attributes },
        text.length > length ? `…${text.slice(1 - length)}` : text,
        svg("title", {}, text),
      );
    const word = values.includes("diverged") ? "diverged" : "none";
    const all = shares.includes(undefined) ? [...ticks, { text: word, share: outside }] : ticks;
    const mark = svg("rect", { x: -6, width: 12, fill: "#2f6fed", opacity: 0.35 });
    this.#marks.push(mark);
    const handle = svg("rect", {
      class: "handle",
      x: -14,
      width: 28,
      y: top - 8,
      height: bottom - top + 16,
      fill: "transparent",
      tabindex: 0,
      "aria-label": `Brush ${name}`,
    });
    handle.onpointerdown = (event) => this.#drag(name, handle, event);
    handle.onkeydown = (event) => this.#press(name, event);
    return svg(
      "g",
      { transform: `translate(${x} 0)` },
      svg("line", { y1: top, y2: bottom, stroke: "currentColor", opacity: 0.6 }),
      label(name, { y: 14, "text-anchor": "middle", "font-weight": 600 }, 22),
      all.map(({ text, share }) =>
        label(text, { x: -9, y: heightOf(share) + 4, "text-anchor": "end" }, 12),
      ),
      mark,
      handle,
    );
  }

  /** A click without a drag takes the brush away. */
  #drag(name, handle, pressed) {
    const shareAt = ({ clientX, clientY }) => {
      const { y } = new DOMPoint(clientX, clientY).matrixTransform(handle.getScreenCTM().inverse());
      return Math.min(1, Math.max(0, (bottom - y) / (bottom - top)));
    };
    const start = shareAt(pressed);
    this.#brushes.delete(name);
    handle.setPointerCapture(pressed.pointerId);
    handle.onpointermove = (event) => {
      this.#brushes.set(name, [Math.min(start, shareAt(event)), Math.max(start, shareAt(event))]);
      this.#show(false);
    };
    handle.onlostpointercapture = () => {
      handle.onpointermove = null;
      this.#show();
    };
  }

  /** The arrows move the upper end, or with Shift the lower one. Escape takes the brush away. */
  #press(name, event) {
    const step = { ArrowUp: keyStep, ArrowDown: -keyStep, Escape: 0 }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    const ends = this.#brushes.get(name) ?? [0, 1];
    const end = event.shiftKey ? 0 : 1;
    ends[end] = Math.min(
      end === 0 ? ends[1] : 1,
      Math.max(end === 0 ? 0 : ends[0], ends[end] + step),
    );
    step === 0 ? this.#brushes.delete(name) : this.#brushes.set(name, ends);
    this.#show();
  }

  #show(isSettled = true) {
    const passes = (row) =>
      this.#dimensions.every(({ name, shares }) => {
        const ends = this.#brushes.get(name);
        return !ends || (shares[row] >= ends[0] - 1e-9 && shares[row] <= ends[1] + 1e-9);
      });
    const isBrushed = this.#paths.map((_, row) => passes(row));
    for (const [row, path] of this.#paths.entries())
      path.setAttribute("opacity", isBrushed[row] ? 0.75 : 0.06);
    for (const [index, mark] of this.#marks.entries()) {
      const [low, high] = this.#brushes.get(this.#dimensions[index].name) ?? [0, 0];
      mark.setAttribute("y", heightOf(high));
      mark.setAttribute("height", heightOf(low) - heightOf(high));
    }
    if (isSettled) this.#onBrush(isBrushed);
  }

  /** Returns a promise of the drawing as a `data:` URL, in black on white. */
  async image(format) {
    const copy = this.element.cloneNode(true);
    for (const handle of copy.querySelectorAll(".handle")) handle.remove();
    copy.prepend(svg("rect", { width, height, fill: "white" }));
    const text = new XMLSerializer().serializeToString(copy);
    const address = `data:image/svg+xml,${encodeURIComponent(text.toWellFormed())}`;
    if (format === "svg") return address;
    const picture = Object.assign(new Image(), { src: address });
    await picture.decode();
    const canvas = Object.assign(document.createElement("canvas"), {
      width: 3 * width,
      height: 3 * height,
    });
    canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
    return canvas.toDataURL();
  }
}
