// The element: what a page can set and listen to, and the course of one check.
import { isBrowserSupported, listCameras, openCamera } from "./camera.js";
import { LightScreen } from "./light.js";
import { sendFrames, waitForTurn } from "./socket.js";
import { Problem, TEXTS, textFor } from "./texts.js";
import { View } from "./view.js";

const CAMERA_SIZE = { width: 640, height: 480 };
const HINT_READING_MS = 1000;

export class IadgCheck extends HTMLElement {
  static observedAttributes = ["token"];

  #view = new View(this.attachShadow({ mode: "open" }));
  #light = new LightScreen(this.shadowRoot, this.#view.video, () => this.cancel());
  #texts = TEXTS;
  #text = (code) => String(textFor(code, this.#texts));
  #shown;
  #run = null; // aborts the check that is under way
  #cameraUse = null; // aborts the use of the camera that is open
  #spentToken = null;
  #hintSince = 0;
  #needsMoreLight = false;

  constructor() {
    super();
    const { button, cameraChoice, video } = this.#view;
    button.addEventListener("click", ({ detail: clicks }) => {
      if (!this.#run) this.start();
      else if (clicks < 2) this.cancel();
    });
    cameraChoice.addEventListener("change", () => this.#switchCamera(cameraChoice.value));
    // Headphones and media keys can pause a video. If it stays paused, the check ends and says so.
    video.addEventListener("pause", () => video.srcObject && video.play().catch(() => {}));
    this.#reset();
  }

  connectedCallback() {
    // A page may set these before this script has run, which hides the accessors.
    for (const name of ["texts", "token", "camera"].filter((name) => Object.keys(this).includes(name))) {
      const value = this[name];
      delete this[name];
      this[name] = value;
    }
    this.#listCameras();
  }

  disconnectedCallback() {
    this.cancel();
  }

  attributeChangedCallback() {
    if (this.state === "done" && this.token !== this.#spentToken) this.#reset();
    else this.#show();
  }

  get token() {
    return this.getAttribute("token");
  }

  set token(token) {
    this.setAttribute("token", token ?? "");
  }

  /** The `deviceId` of the camera to use. By default, the one that faces the person. */
  get camera() {
    return this.getAttribute("camera");
  }

  set camera(deviceId) {
    this.setAttribute("camera", deviceId ?? "");
  }

  get texts() {
    return { ...this.#texts };
  }

  set texts(texts) {
    this.#texts = { ...TEXTS, ...texts };
    this.#show();
  }

  /** `ready`, `starting`, `running`, `done` or `failed`. */
  get state() {
    return this.#shown.state;
  }

  async start() {
    if (this.#run) return;
    const run = (this.#run = new AbortController());
    addEventListener("pagehide", () => this.cancel(), { signal: run.signal });
    this.#show({ state: "starting", prompt: "starting", notes: ["starting_note"] });
    try {
      // The camera comes first, so that a refusal does not cost the token.
      await this.#useCamera(run);
      run.signal.throwIfAborted();
      this.#show({ state: "running", prompt: "connecting" });
      this.scrollIntoView({ block: "nearest" });
      await this.#connect(await this.#findToken(), run.signal);
      this.#end(run);
    } catch (error) {
      this.#end(run, error);
    }
  }

  cancel() {
    if (this.#run) this.#end(this.#run, new Problem("cancelled"));
  }

  /** Opens the chosen camera in place of any other. A phone cannot have two open at once. */
  async #useCamera(run) {
    this.#cameraUse?.abort();
    const { signal } = (this.#cameraUse = new AbortController());
    const wanted = { ...CAMERA_SIZE, deviceId: this.camera };
    let deviceId;
    try {
      deviceId = await openCamera(this.#view.video, wanted, signal, (problem) => this.#end(run, problem));
    } catch (problem) {
      if (!signal.aborted) throw problem;
    } finally {
      await this.#listCameras(deviceId);
    }
  }

  #switchCamera(deviceId) {
    const run = this.#run;
    this.camera = deviceId;
    if (run) this.#useCamera(run).catch((problem) => this.#end(run, problem));
  }

  async #listCameras(chosen) {
    this.#view.listCameras(await listCameras(), chosen ?? this.camera, this.#text);
    this.#show();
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

  #connect(token, signal) {
    const server = this.getAttribute("server")?.replace(/\/?$/, "/");
    const url = new URL("v1/check", server ? new URL(server, document.baseURI) : new URL("..", import.meta.url));
    const onMessage = (message) => {
      if (signal.aborted) return;
      if (message.type === "step") this.#step(message);
      if (message.type !== "ready") return;
      this.#spentToken = token;
      this.#needsMoreLight = false;
      if (message.light) this.#show({ state: "running", prompt: "light_warning", notes: ["light_warning_note"] });
      else this.#show({ state: "running", prompt: "look" });
      this.#emit("start");
    };
    const onBusy = () => {
      if (signal.aborted || this.#shown.prompt === "waiting") return;
      this.#show({ state: "running", prompt: "waiting", notes: ["waiting_note"] });
      this.#emit("wait");
    };
    return waitForTurn(() => sendFrames(url, { token }, this.#view.video, signal, onMessage), onBusy);
  }

  #step({ prompt, hints, light = null, progress, seconds_left }) {
    let { notes = [] } = this.#shown;
    const asked = prompt ?? "look";
    if (asked !== this.#shown.prompt || performance.now() - this.#hintSince > HINT_READING_MS) {
      const hint = hints.find((name) => name in this.#texts); // a newer server may know more hints
      if (hint !== notes[0]) this.#hintSince = performance.now();
      notes = hint ? [hint] : [];
    }
    this.#show({ state: "running", prompt: asked, notes, progress, secondsLeft: seconds_left });
    this.#light.show(light);
    this.#needsMoreLight = hints.includes("light_not_seen");
    this.#emit("step", { prompt, hints, light, progress, seconds_left });
  }

  /** Every run ends here, once, whatever ended it. */
  #end(run, error) {
    if (this.#run !== run) return;
    this.#run = null;
    this.#light.close();
    run.abort();
    this.#cameraUse?.abort();
    if (!error) {
      const notes = [this.#needsMoreLight ? "light_not_seen" : "done_note"];
      this.#show({ state: "done", prompt: "done", notes, progress: 1 });
      return this.#emit("done");
    }
    const problem = error instanceof Problem ? error : new Problem("other", error.message);
    if (problem.code.startsWith("token_")) this.#spentToken = this.token;
    this.#show({ state: "failed", prompt: "failed", notes: [problem.code] });
    this.#emit("error", { code: problem.code, reason: problem.message });
  }

  #reset() {
    if (isBrowserSupported()) this.#show({ state: "ready", prompt: "intro", notes: ["intro_note"] });
    else this.#show({ state: "failed", prompt: "intro", notes: ["browser_too_old"] });
  }

  #show(shown = this.#shown) {
    const hasToken = Boolean(this.getToken || (this.token && this.token !== this.#spentToken));
    this.#shown = shown;
    this.#view.show(shown, this.#text, hasToken && isBrowserSupported());
    this.#light.setWords(shown.notes ?? [], this.#text);
  }

  #emit(name, detail = {}) {
    this.dispatchEvent(new CustomEvent(`iadg-${name}`, { detail, bubbles: true, composed: true }));
  }
}

if (!customElements.get("iadg-check")) customElements.define("iadg-check", IadgCheck);
