// How the component looks.

export const STYLE = `
  :host { display: block; max-width: 26rem; text-align: center; scroll-margin-block: .5rem; }
  :host([hidden]), [hidden] { display: none !important; }
  * { box-sizing: border-box; margin: 0; }
  /* The picture gives way, so that the words and the button stay on a small screen. */
  .stage {
    position: relative; width: min(100%, max(8rem, 100vh - 15rem)); width: min(100%, max(8rem, 100svh - 15rem));
    margin: 0 auto; aspect-ratio: 1; overflow: hidden; border-radius: 1.25rem; background: #1a1e33;
  }
  .timer {
    position: absolute; top: .5rem; right: .5rem; padding: .1em .6em; border-radius: 1em; background: #000b; color: #fff;
    font-size: .8em; font-variant-numeric: tabular-nums;
  }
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
  .words { min-height: 5.6em; padding: .7em 0 .5em; outline: 0; overflow-wrap: anywhere; text-wrap: balance; }
  .prompt { font-size: 1.15em; font-weight: 700; line-height: 1.3; }
  .note { margin-top: .25em; line-height: 1.35; }
  button {
    width: 100%; min-height: 2.9rem; padding: .4em 1em; border: 1px solid transparent; border-radius: .7rem;
    background: var(--iadg-accent, #3b4fd8); color: #fff; font: inherit; font-weight: 600; cursor: pointer;
  }
  [data-state=starting] button, [data-state=running] button { border-color: #8888; background: none; color: inherit; }
  select {
    width: 100%; min-height: 2.5rem; margin-top: .5rem; padding: 0 .6em; border: 1px solid #8888; border-radius: .7rem;
    background: Canvas; color: CanvasText; font: inherit; font-size: .9em; text-overflow: ellipsis;
  }
  :is(button, select):focus-visible { outline: 3px solid CanvasText; outline-offset: 2px; }
  /* Little is drawn over the colour, since all of the window's light is needed. */
  .light {
    position: fixed; inset: 0; width: 100vw; height: 100%; max-width: none; max-height: none; padding: .5rem; border: 0;
    display: flex; flex-direction: column; align-items: center; justify-content: space-between; gap: .5rem;
    overflow: hidden; visibility: visible; pointer-events: auto; touch-action: pinch-zoom; forced-color-adjust: none;
  }
  .light::backdrop { background: none; }
  .light video { position: static; width: 26vmin; height: 26vmin; min-height: 0; border-radius: 50%; background: #1a1e33; }
  .light .card {
    display: flex; align-items: center; gap: .8em; max-width: min(100%, 30rem); padding: .5em .5em .5em .9em;
    border-radius: 1rem; background: #1a1e33; color: #fff; font-size: .9em; text-align: start; overflow-wrap: anywhere;
  }
  .light .prompt { font-size: 1em; }
  .light .note:empty { margin: 0; }
  .light button { flex: none; width: auto; max-width: 50%; background: #fff; color: #1a1e33; outline-color: #fff; }
  /* A phone held sideways has room beside the picture, and none below it. */
  @media (orientation: landscape) and (max-height: 30rem) {
    :host { max-width: 40rem; }
    .root { display: flex; align-items: center; gap: 1rem; }
    .stage { flex: none; width: min(48%, 100vh - 1rem); width: min(48%, 100svh - 1rem); }
    .panel { flex: 1; min-width: 0; }
  }
`;
const OVAL = "M50 14a27 36 0 0 1 0 72a27 36 0 0 1 0-72z";
export const SHAPES = {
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
