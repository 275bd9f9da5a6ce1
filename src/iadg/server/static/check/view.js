// The component's elements. They are built without markup or inline styles, to suit a strict CSP.
import { isBrowserSupported } from "./camera.js";
import { SHAPES, STYLE } from "./style.js";

export function build(tag, attributes, ...children) {
  const drawn = tag === "svg" || tag === "path";
  const built = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) built.setAttribute(name, value);
  built.append(...children);
  return built;
}

export function setText(element, text) {
  // Rewriting the same words would have a screen reader repeat them at every frame.
  if (element.textContent !== text) element.textContent = text;
}

export class View {
  video = build("video", { playsinline: "", disablepictureinpicture: "" });
  button = build("button", { type: "button", part: "button" });
  cameraChoice = build("select", { part: "camera" });

  #guide = build(
    "svg",
    { viewBox: "0 0 100 100", role: "progressbar" },
    ...Object.entries(SHAPES).map(([name, d]) => build("path", { class: name, d, pathLength: 1 })),
  );
  #timer = build("p", { class: "timer", part: "timer", role: "timer" });
  #prompt = build("p", { class: "prompt", part: "prompt" });
  #note = build("p", { class: "note", part: "note" });
  #words = build("div", { class: "words", role: "status", tabindex: -1 }, this.#prompt, this.#note);
  #stage = build("div", { class: "stage", part: "stage" }, this.video, this.#guide, this.#timer);
  #panel = build("div", { class: "panel" }, this.#words, this.button, this.cameraChoice);
  #root = build("div", { class: "root", role: "group" }, this.#stage, this.#panel);

  constructor(shadowRoot) {
    shadowRoot.append(this.#root);
    this.video.muted = true;
    this.#stage.hidden = !isBrowserSupported(); // such a browser still shows the words, without styles
    if (this.#stage.hidden) return;
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(STYLE);
    shadowRoot.adoptedStyleSheets = [sheet];
  }

  listCameras(cameras, chosen, text) {
    const options = cameras.map(({ deviceId, label }, index) => new Option(label || `${text("camera")} ${index + 1}`, deviceId));
    this.cameraChoice.replaceChildren(...options);
    if (cameras.some(({ deviceId }) => deviceId === chosen)) this.cameraChoice.value = chosen;
  }

  /** `prompt` and `notes` are names of texts, which `text` looks up. */
  show({ state, prompt, notes = [], progress = 0, secondsLeft = null }, text, canStart) {
    const isRunning = state === "running";
    const isStuck = state === "failed" && !canStart;
    Object.assign(this.#root.dataset, { state, prompt });
    this.#root.setAttribute("aria-label", text("label"));
    this.#root.classList.toggle("advised", isRunning && notes.length > 0);
    this.video.setAttribute("aria-label", text("preview"));
    this.video.setAttribute("aria-hidden", !isRunning);
    this.cameraChoice.setAttribute("aria-label", text("camera"));
    this.#guide.setAttribute("aria-label", text("progress"));
    this.#guide.setAttribute("aria-hidden", !isRunning);
    this.#guide.setAttribute("aria-valuenow", 10 * Math.floor(10 * progress));
    this.#guide.querySelector(".ring").setAttribute("stroke-dashoffset", 1 - progress);
    this.#timer.hidden = secondsLeft === null;
    setText(this.#timer, text("seconds_left").replace("{seconds}", Math.ceil(secondsLeft)));
    setText(this.#prompt, text(prompt));
    setText(this.#note, [...notes, ...(isStuck && isBrowserSupported() ? ["reload"] : [])].map(text).join(" "));
    setText(this.button, text({ ready: "start", failed: "retry" }[state] ?? "cancel"));

    const isOver = state === "done" || isStuck;
    this.#setHidden(this.button, isOver);
    // Once the check follows a face, another camera's picture would fail it.
    this.#setHidden(this.cameraChoice, isOver || progress > 0 || this.cameraChoice.length < 2);
  }

  #setHidden(control, hidden) {
    if (hidden && control.getRootNode().activeElement === control) this.#words.focus({ preventScroll: true });
    control.hidden = hidden;
  }
}
