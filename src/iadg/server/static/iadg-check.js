// <iadg-check>: a guided liveness check. It shows the server's prompts, and never learns the result.
// One file, so that a page embeds it with one tag. It sets no markup or inline style, to suit a strict CSP.

export const TEXTS = {
  label: "Liveness check",
  preview: "Your camera, as in a mirror",
  progress: "Progress",
  start: "Start the check",
  cancel: "Cancel",
  retry: "Try again",
  intro: "A quick selfie check",
  intro_note: "Face the camera in good light, and follow the prompts.",
  starting: "Starting the camera…",
  starting_note: "Allow the camera if your browser asks.",
  connecting: "Connecting…",
  done: "The check is finished",
  done_note: "Your camera is off.",
  failed: "The check did not finish",
  reload: "Reload the page to try again.",

  look: "Look at the camera",
  turn_left: "Turn your head to your left",
  turn_right: "Turn your head to your right",

  too_far: "Move closer.",
  too_close: "Move back a little.",
  too_dark: "Find more light.",
  too_bright: "Move out of the bright light.",
  blurred: "Hold still, or wipe the lens.",
  turned_away: "Face the camera.",
  cut_off: "Keep your whole face in view.",
  several_faces: "Only one person should be in view.",
  frozen: "The camera's picture is not moving.",

  insecure_page: "Browsers allow the camera only over HTTPS. Open this page at its https:// address.",
  camera_denied: "Camera access was refused. Allow it in the browser's site settings.",
  camera_missing: "No camera was found. Connect one, or use another device.",
  camera_failed: "The camera gives no picture. Close other programs that use it.",
  camera_lost: "The camera was disconnected. Connect it again.",
  connection_lost: "The connection was lost. Check your network.",
  expired: "This check has expired or was already used.",
  busy: "The service is busy. Wait a moment.",
  cancelled: "You cancelled the check.",
  other: "Something went wrong on our side.",
};

// The codes whose text has another name.
const TEXT_OF = {
  token_invalid: "expired",
  token_expired: "expired",
  token_used: "expired",
  two_browsers: "expired",
  session_lost: "expired",
  store_unavailable: "busy",
  no_greeting: "connection_lost",
  server_stopped: "connection_lost",
  stalled: "connection_lost",
};
const CAMERA_CODES = {
  NotAllowedError: "camera_denied",
  SecurityError: "camera_denied",
  NotFoundError: "camera_missing",
  OverconstrainedError: "camera_missing",
};
const CLOSE_CODES = { 1009: "frame_too_large", 1012: "server_stopped" };

const FRAME_RATE = 10;
const FRAME_PIXELS = 1280 * 720;
const JPEG_QUALITY = 0.92; // the model reads fine texture
const UNANSWERED_FRAMES = 3; // enough to fill a slow round trip, and too few to queue up
const CAMERA_PATIENCE_MS = 10_000;
const SERVER_PATIENCE_MS = 12_000;
const HINT_READING_MS = 1000;

class Problem extends Error {
  constructor(code, reason = code) {
    super(reason);
    this.code = code;
  }
}

/** What to tell a person about a hint, a prompt or a problem. */
export const textFor = (code, texts = TEXTS) => texts[code] ?? texts[TEXT_OF[code]] ?? texts.other;

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const nextPicture = (video) => new Promise((resolve) => video.requestVideoFrameCallback(resolve));

/** Resolves once `video` shows the camera, which it does until `signal` aborts. */
export async function openCamera(video, { width, height }, signal, onLost) {
  if (!isSecureContext) throw new Problem("insecure_page");
  try {
    const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user", width, height } });
    const [track] = stream.getVideoTracks();
    if (signal.aborted) return track.stop();
    signal.addEventListener("abort", () => {
      track.stop();
      video.srcObject = null;
    });
    track.addEventListener("ended", () => onLost(new Problem("camera_lost")), { signal });
    video.srcObject = stream;
    const tooLong = pause(CAMERA_PATIENCE_MS).then(() => Promise.reject(new Error("no picture came")));
    await Promise.race([Promise.all([nextPicture(video), video.play()]), tooLong]);
  } catch (error) {
    throw new Problem(CAMERA_CODES[error.name] ?? "camera_failed", error.message);
  }
}

/** Not mirrored: only the preview's style is. */
function takeJpeg(video, canvas, pixels) {
  const scale = Math.min(1, Math.sqrt(pixels / (video.videoWidth * video.videoHeight)));
  canvas.width = video.videoWidth * scale;
  canvas.height = video.videoHeight * scale;
  canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
  // Chromium's toBlob waits until the page is idle, which on a busy device leaves gaps in a turn.
  const text = atob(canvas.toDataURL("image/jpeg", JPEG_QUALITY).split(",")[1]);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/** Sends the camera's frames to one of the server's sockets until it is done, fails, or `signal` aborts. */
export function sendFrames(url, greeting, video, signal, onMessage) {
  signal.throwIfAborted();
  const socket = new WebSocket(url.href.replace(/^http/, "ws"));
  let answered = 0;
  let watchdog;

  async function keepSending({ frame_rate, frame_pixels }) {
    const canvas = document.createElement("canvas");
    const interval = 1000 / Math.min(FRAME_RATE, frame_rate);
    for (let sent = 0, due = 0; socket.readyState === WebSocket.OPEN; ) {
      await nextPicture(video);
      if (performance.now() < due || sent - answered >= UNANSWERED_FRAMES) continue;
      due = Math.max(due + interval, performance.now());
      const jpeg = takeJpeg(video, canvas, Math.min(FRAME_PIXELS, frame_pixels));
      if (jpeg.length === 0 || socket.readyState !== WebSocket.OPEN) continue;
      socket.send(jpeg);
      sent += 1;
    }
  }

  const listening = new AbortController();
  return new Promise((resolve, reject) => {
    const on = (target, type, listener) => target.addEventListener(type, listener, { signal: listening.signal });
    // A network that goes away closes nothing.
    function expectAnswer() {
      clearTimeout(watchdog);
      watchdog = setTimeout(reject, SERVER_PATIENCE_MS, new Problem("connection_lost"));
    }
    on(signal, "abort", () => reject(signal.reason));
    on(socket, "open", () => socket.send(JSON.stringify(greeting)));
    on(socket, "close", ({ code }) => reject(new Problem(CLOSE_CODES[code] ?? "connection_lost")));
    on(socket, "message", ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "done") return resolve();
      if (message.type === "error") return reject(new Problem(message.code, message.reason));
      if (message.type === "ready") keepSending(message).catch(reject);
      answered = message.frame ?? answered;
      expectAnswer();
      onMessage(message);
    });
    expectAnswer();
  }).finally(() => {
    listening.abort();
    clearTimeout(watchdog);
    socket.close();
  });
}

const STYLE = `
  :host { display: block; max-width: 26rem; text-align: center; }
  :host([hidden]), [hidden] { display: none !important; }
  * { box-sizing: border-box; margin: 0; }
  .stage { position: relative; aspect-ratio: 1; overflow: hidden; border-radius: 1.25rem; background: #1a1e33; }
  video, svg { position: absolute; inset: 0; width: 100%; height: 100%; }
  video { object-fit: cover; transform: scaleX(-1); }
  path { fill: none; stroke: #fff; stroke-width: 1.2; stroke-linecap: round; stroke-linejoin: round; }
  .shade { fill: #0e1019a6; fill-rule: evenodd; stroke: none; }
  .oval { stroke: #ffffffb3; stroke-width: .7; }
  .advised .oval { stroke: #ffc35c; }
  .ring { stroke: #8fa0ff; stroke-width: 2; stroke-linecap: butt; stroke-dasharray: 1 2; transition: stroke-dashoffset .3s; }
  .sign { display: none; }
  [data-state=ready] .person, [data-state=starting] .person { display: inline; stroke: #8fa0ff; }
  [data-state=done] .end { display: inline; stroke-width: 4; stroke: #8fa0ff; }
  [data-state=failed] .alert { display: inline; stroke-width: 3; stroke: #ffc35c; }
  [data-prompt=turn_left] .left { display: inline; --way: -2px; }
  [data-prompt=turn_right] .right { display: inline; --way: 2px; }
  .left, .right { stroke-width: 2.2; animation: nudge .6s ease-in-out infinite alternate; }
  @keyframes nudge { to { transform: translateX(var(--way)); } }
  @media (prefers-reduced-motion) { * { animation: none !important; transition: none !important; } }
  .words { min-height: 5.6em; padding: .9em 0 .5em; outline: 0; overflow-wrap: anywhere; text-wrap: balance; }
  .prompt { font-size: 1.15em; font-weight: 700; line-height: 1.3; }
  .note { margin-top: .25em; line-height: 1.35; }
  button {
    width: 100%; min-height: 2.9rem; padding: .4em 1em; border: 1px solid transparent; border-radius: .7rem;
    background: var(--iadg-accent, #3b4fd8); color: #fff; font: inherit; font-weight: 600; cursor: pointer;
  }
  [data-state=starting] button, [data-state=running] button { border-color: #8888; background: none; color: inherit; }
  button:focus-visible { outline: 3px solid CanvasText; outline-offset: 2px; }
`;
const OVAL = "M50 14a27 36 0 0 1 0 72a27 36 0 0 1 0-72z";
const SHAPES = {
  shade: `M0 0h100v100H0z${OVAL}`,
  oval: OVAL,
  ring: OVAL,
  "sign person": "M41 43v4M59 43v4M50 46v9h-2M42 62q8 6 16 0",
  "sign end": "M40 50h0M50 50h0M60 50h0", // not a tick: finished does not mean passed
  "sign alert": "M50 38v16M50 62h0",
  // In a mirror, a person's left is on the left.
  "sign left": "M18 50H7m5-5l-5 5l5 5",
  "sign right": "M82 50h11m-5-5l5 5l-5 5",
};

function build(tag, attributes, ...children) {
  const drawn = tag === "svg" || tag === "path";
  const built = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) built.setAttribute(name, value);
  built.append(...children);
  return built;
}

function setText(element, text) {
  // Rewriting the same words would have a screen reader repeat them at every frame.
  if (element.textContent !== text) element.textContent = text;
}

export class IadgCheck extends HTMLElement {
  static observedAttributes = ["token"];

  #video = build("video", { playsinline: "", disablepictureinpicture: "" });
  #guide = build(
    "svg",
    { viewBox: "0 0 100 100", role: "progressbar" },
    ...Object.entries(SHAPES).map(([name, d]) => build("path", { class: name, d, pathLength: 1 })),
  );
  #prompt = build("p", { class: "prompt", part: "prompt" });
  #note = build("p", { class: "note", part: "note" });
  #words = build("div", { class: "words", role: "status", tabindex: -1 }, this.#prompt, this.#note);
  #button = build("button", { type: "button", part: "button" });
  #stage = build("div", { class: "stage", part: "stage" }, this.#video, this.#guide);
  #root = build("div", { role: "group" }, this.#stage, this.#words, this.#button);

  #texts = TEXTS;
  #view;
  #run = null;
  #spentToken = null;
  #hintSince = 0;

  constructor() {
    super();
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(STYLE);
    this.attachShadow({ mode: "open" }).append(this.#root);
    this.shadowRoot.adoptedStyleSheets = [sheet];
    this.#video.muted = true;
    this.#button.addEventListener("click", ({ detail: clicks }) => {
      if (!this.#run) this.start();
      else if (clicks < 2) this.cancel();
    });
    this.#reset();
  }

  connectedCallback() {
    // A page may set these before this script has run, which hides the accessors.
    for (const name of ["texts", "token"].filter((name) => Object.hasOwn(this, name))) {
      const value = this[name];
      delete this[name];
      this[name] = value;
    }
  }

  disconnectedCallback() {
    this.cancel();
  }

  attributeChangedCallback() {
    if (this.state === "done" && this.token !== this.#spentToken) this.#reset();
    else this.#show(this.#view);
  }

  get token() {
    return this.getAttribute("token");
  }

  set token(token) {
    this.setAttribute("token", token ?? "");
  }

  get texts() {
    return { ...this.#texts };
  }

  set texts(texts) {
    this.#texts = { ...TEXTS, ...texts };
    this.#show(this.#view);
  }

  /** `ready`, `starting`, `running`, `done` or `failed`. */
  get state() {
    return this.#view.state;
  }

  async start() {
    if (this.#run) return;
    const run = (this.#run = new AbortController());
    const stop = (problem) => this.#run === run && this.#end(problem);
    addEventListener("pagehide", () => this.cancel(), { signal: run.signal });
    this.#show({ state: "starting", prompt: "starting", notes: ["starting_note"] });
    try {
      // The camera comes first, so that a refusal does not cost the token.
      await openCamera(this.#video, { width: 640, height: 480 }, run.signal, stop);
      run.signal.throwIfAborted();
      this.#show({ state: "running", prompt: "connecting" });
      const token = await this.#findToken();
      await sendFrames(this.#socketUrl(), { token }, this.#video, run.signal, (message) => {
        if (message.type === "step") return this.#step(message);
        this.#spentToken = token;
        this.#emit("start");
      });
      stop();
    } catch (error) {
      stop(error instanceof Problem ? error : new Problem("other", error.message));
    }
  }

  cancel() {
    if (this.#run) this.#end(new Problem("cancelled"));
  }

  async #findToken() {
    try {
      const token = await (this.getToken ? this.getToken() : this.token);
      if (typeof token === "string" && token) return token;
    } catch (error) {
      throw new Problem("no_token", `getToken failed: ${error?.message}`);
    }
    throw new Problem("no_token", "set the token attribute, or a getToken that returns a token");
  }

  #socketUrl() {
    const server = this.getAttribute("server")?.replace(/\/?$/, "/");
    return new URL("v1/check", server ? new URL(server, document.baseURI) : new URL("..", import.meta.url));
  }

  #step({ prompt, hints, progress, seconds_left }) {
    let { notes = [] } = this.#view;
    const shown = prompt ?? "look";
    if (shown !== this.#view.prompt || performance.now() - this.#hintSince > HINT_READING_MS) {
      if (hints[0] !== notes[0]) this.#hintSince = performance.now();
      notes = hints.slice(0, 1);
    }
    this.#show({ state: "running", prompt: shown, notes, progress });
    this.#emit("step", { prompt, hints, progress, seconds_left });
  }

  #end(problem) {
    this.#run.abort();
    this.#run = null;
    if (!problem) {
      this.#show({ state: "done", prompt: "done", notes: ["done_note"], progress: 1 });
      return this.#emit("done");
    }
    if (problem.code.startsWith("token_")) this.#spentToken = this.token;
    this.#show({ state: "failed", prompt: "failed", notes: [problem.code] });
    this.#emit("error", { code: problem.code, reason: problem.message });
  }

  #canStart() {
    return Boolean(this.getToken || (this.token && this.token !== this.#spentToken));
  }

  #reset() {
    this.#show({ state: "ready", prompt: "intro", notes: ["intro_note"] });
  }

  #show(view) {
    const { state, prompt, notes = [], progress = 0 } = (this.#view = view);
    const text = (code) => String(textFor(code, this.#texts));
    const stuck = state === "failed" && !this.#canStart();
    Object.assign(this.#root.dataset, { state, prompt });
    this.#root.setAttribute("aria-label", text("label"));
    this.#root.classList.toggle("advised", state === "running" && notes.length > 0);
    this.#video.setAttribute("aria-label", text("preview"));
    this.#video.setAttribute("aria-hidden", state !== "running");
    this.#guide.setAttribute("aria-label", text("progress"));
    this.#guide.setAttribute("aria-hidden", state !== "running");
    this.#guide.setAttribute("aria-valuenow", 10 * Math.floor(10 * progress));
    this.#guide.querySelector(".ring").setAttribute("stroke-dashoffset", 1 - progress);
    setText(this.#prompt, text(prompt));
    setText(this.#note, [...notes, ...(stuck ? ["reload"] : [])].map(text).join(" "));
    setText(this.#button, text({ ready: "start", failed: "retry" }[state] ?? "cancel"));

    const hidden = state === "done" || stuck;
    if (hidden && this.shadowRoot.activeElement === this.#button) this.#words.focus({ preventScroll: true });
    this.#button.hidden = hidden;
  }

  #emit(name, detail = {}) {
    this.dispatchEvent(new CustomEvent(`iadg-${name}`, { detail, bubbles: true, composed: true }));
  }
}

if (!customElements.get("iadg-check")) customElements.define("iadg-check", IadgCheck);
