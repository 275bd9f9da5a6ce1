// The light challenge's colours. A modal dialog lies in the top layer, where no ancestor can clip or move it.
import { build, setText } from "./view.js";

// WCAG allows three flashes in a second. The server keeps to that, but a network can bunch its steps together.
const MOST_CHANGES = 6;
const WINDOW_MS = 1030;

export class LightScreen {
  #preview = build("video", { playsinline: "", disablepictureinpicture: "", "aria-hidden": true });
  #prompt = build("p", { class: "prompt" });
  #note = build("p", { class: "note" });
  #stop = build("button", { type: "button" });
  #card = build("div", { class: "card" }, build("div", { role: "status" }, this.#prompt, this.#note), this.#stop);
  #dialog = build("dialog", { class: "light" }, this.#preview, this.#card);
  #shadowRoot;
  #camera;
  #colour = null;
  #changedAt = [];
  #timer;

  /** `camera` is the video to show small. `onStop` is called when the person wants no more colours. */
  constructor(shadowRoot, camera, onStop) {
    this.#shadowRoot = shadowRoot;
    this.#camera = camera;
    this.#preview.muted = true;
    this.#stop.addEventListener("click", onStop);
    this.#dialog.addEventListener("cancel", onStop); // Escape, or a phone's back button
    // A browser may close a dialog without that event.
    this.#dialog.addEventListener("close", () => this.#colour && !this.#dialog.open && onStop());
  }

  /** Fills the window with [red, green, blue], or with null gives it back. A change that comes too soon waits. */
  show(light) {
    clearTimeout(this.#timer);
    const colour = light ? `rgb(${light.join(" ")})` : null;
    if (colour === this.#colour) return;
    const wait = (this.#changedAt.at(-MOST_CHANGES) ?? -Infinity) + WINDOW_MS - performance.now();
    if (wait > 0) this.#timer = setTimeout(() => this.show(light), Math.ceil(wait));
    else this.#draw(colour);
  }

  /** Gives the window back at once. One change alone is no further flash. */
  close() {
    clearTimeout(this.#timer);
    if (this.#colour) this.#draw(null);
  }

  setWords(notes, text) {
    this.#dialog.setAttribute("aria-label", text("label"));
    setText(this.#prompt, text("light"));
    setText(this.#note, notes.map(text).join(" "));
    setText(this.#stop, text("light_stop"));
  }

  #draw(colour) {
    const wasOpen = this.#colour !== null;
    this.#colour = colour;
    this.#changedAt = [...this.#changedAt.slice(1 - MOST_CHANGES), performance.now()];
    this.#dialog.style.backgroundColor = colour;
    if (!colour) {
      this.#dialog.close();
      this.#dialog.remove();
      this.#preview.srcObject = null;
    } else if (!wasOpen) {
      this.#shadowRoot.append(this.#dialog);
      this.#dialog.showModal();
      this.#preview.srcObject = this.#camera.srcObject;
      this.#preview.play().catch(() => {}); // it fails only if the colours end first
    }
  }
}
