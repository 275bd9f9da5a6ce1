// <iadg-check>: a guided liveness check. It shows the server's prompts, and never learns the result.
// The server joins the modules of this folder into iadg-check.js, so their top-level names must differ.

export const TEXTS = {
  label: "Liveness check",
  preview: "Your camera, as in a mirror",
  progress: "Progress",
  camera: "Camera",
  seconds_left: "{seconds} s left",
  start: "Start the check",
  cancel: "Cancel",
  retry: "Try again",
  intro: "A quick selfie check",
  intro_note: "Face the camera in good light, and follow the prompts. The screen may flash in colours.",
  starting: "Starting the camera…",
  starting_note: "Allow the camera if your browser asks.",
  connecting: "Connecting…",
  waiting: "Waiting for your turn…",
  waiting_note: "The service is busy. Your check will start by itself.",
  done: "The check is finished",
  done_note: "Your camera is off.",
  failed: "The check did not finish",
  reload: "Reload the page to try again.",

  look: "Look at the camera",
  turn_left: "Turn your head to your left",
  turn_right: "Turn your head to your right",
  light_warning: "The screen will flash in colours",
  light_warning_note: "If you are sensitive to flashing light, cancel now.",
  light: "Keep facing the screen",
  light_stop: "Stop",

  no_face: "No face is in view. Move in front of the camera.",
  sideways: "The picture is on its side. Hold the camera upright.",
  covered: "Uncover your mouth and nose.",
  background_filter: "Turn off background blur and virtual backgrounds.",
  turn_further: "Turn a little further.",
  light_not_seen: "Make your screen brighter, or move out of the sun.",
  too_far: "Move closer.",
  too_close: "Move back a little.",
  too_dark: "Find more light.",
  too_bright: "Move out of the bright light.",
  blurred: "Hold still, or wipe the lens.",
  turned_away: "Face the camera.",
  cut_off: "Keep your whole face in view.",
  several_faces: "Only one person should be in view.",
  frozen: "The camera's picture is not moving.",

  browser_too_old: "This browser is too old. Use Chrome or Edge 100, Safari 16.4, Firefox 132, or a later one.",
  insecure_page: "Browsers allow the camera only over HTTPS. Open this page at its https:// address.",
  camera_denied: "Camera access was refused. Allow it in the browser's site settings.",
  camera_missing: "No camera was found. Connect one, or use another device.",
  camera_failed: "The camera gives no picture. Close other programs that use it.",
  camera_lost: "The camera was disconnected. Connect it again.",
  camera_paused: "The camera's video was paused. Leave it playing, and close other programs that use it.",
  page_hidden: "This page was out of view. Stay on it until the check is finished.",
  offline: "Your device is offline. Connect to a network.",
  connection_lost: "The connection was lost. Check your network.",
  socket_blocked: "A proxy or firewall blocks the video connection. Try another network, or tell this site's support.",
  server_unreachable: "The service is not answering. If other sites work, try again in a few minutes.",
  server_stopped: "The service was stopped on our side. Try again in a moment.",
  server_slow: "The service took too long to answer. Try again in a moment.",
  expired: "This check has expired or was already used.",
  busy: "The service is busy. Try again in a few minutes.",
  cancelled: "You cancelled the check.",
  other: "Something went wrong on our side. Try again later.",
};

// The codes that share another code's text.
const TEXT_NAMES = {
  token_invalid: "expired",
  token_expired: "expired",
  token_used: "expired",
  two_browsers: "expired",
  session_lost: "expired",
  server_outdated: "busy",
  no_greeting: "connection_lost",
  stalled: "connection_lost",
};

/** What to tell a person about a hint, a prompt or a problem. */
export const textFor = (code, texts = TEXTS) => texts[code] ?? texts[TEXT_NAMES[code]] ?? texts.other;

/** Why a check or a camera view cannot go on. `code` names its text. */
export class Problem extends Error {
  constructor(code, reason = code) {
    super(reason);
    this.code = code;
  }
}
