"""A frame as a camera would see it, before `photographed` gives it that camera's faults.

`room` is any other live picture, which lends its surroundings. The frame has enough pixels for `rules`.
`filtered` puts it through a background filter.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from iadg.faces import CropRule, Patch
from iadg.simulation import backgrounds, cutouts, drawings, effects, people
from iadg.simulation.canvas import Canvas, Rectangle
from iadg.simulation.framing import any_part, bounds, drawn_onto, framed, mirrored, tilt
from iadg.simulation.hands import Hand
from iadg.simulation.prints import bent, print_area, printed
from iadg.simulation.screens import display, screen_area

ATTACKS = ("print", "replay")
_FAKES = {"drawing": drawings.draw, "animal": drawings.draw_an_animal, "nothing": drawings.erase}
FAKES = tuple(_FAKES)
"""No attacks by anyone, but not live either."""
CUTOUT = "cutout"

_FILLING_SHARE = 0.22
_OTHER_BACKGROUND_SHARE = 0.2

Rules = Sequence[CropRule]


def live_scene(
    subject: Patch, room: Patch, rules: Rules, rng: np.random.Generator, filtered: bool = False
) -> tuple[Patch, np.ndarray]:
    """Also returns the (3, 3) motion from the subject's pixels to the frame's."""
    canvas, motion = framed(subject, rules, rng)
    _vary(canvas, room, rng)
    if rng.random() < 0.1:
        _add_a_phone_in_the_hand(canvas, rng)
    if filtered:
        backgrounds.apply_filter(canvas, room, rng)
    motion = mirrored(canvas) @ motion if rng.random() < 0.5 else motion
    return canvas.patch, motion


def recorded_scene(attack: Patch, rules: Rules, rng: np.random.Generator, filtered: bool = False) -> Patch:
    """A real attack, framed as live scenes are."""
    canvas, _ = framed(attack, rules, rng)
    if filtered:
        backgrounds.apply_filter(canvas, attack, rng)
    if rng.random() < 0.5:
        mirrored(canvas)
    return canvas.patch


def attack_scene(
    subject: Patch, room: Patch, kind: str, rules: Rules, rng: np.random.Generator, filtered: bool = False
) -> Patch:
    """`kind` is CUTOUT, or one of ATTACKS or FAKES."""
    fills = kind in FAKES or (kind != CUTOUT and rng.random() < _FILLING_SHARE)
    # The frame has the shape that a live one would have, so that its shape is no cue.
    canvas, _ = framed(subject if fills else room, rules, rng)
    if kind in FAKES:
        _FAKES[kind](canvas, room, rng)
    elif kind == CUTOUT:
        _vary(canvas, subject, rng)
        cutouts.put_on(canvas, subject, rng)
    else:
        _hold_up(canvas, subject, room, kind, fills, filtered, rng)
    if filtered:
        backgrounds.apply_filter(canvas, room, rng)
    if rng.random() < 0.5:
        mirrored(canvas)
    return canvas.patch


def held_up(frame: Patch, room: Patch, kind: str, rng: np.random.Generator) -> Patch:
    """As `attack_scene`, for one of ATTACKS, but with the frame's own size and the face where it was."""
    canvas = Canvas(frame.pixels.copy(), np.array(frame.box.centre), frame.box.side)
    _hold_up(canvas, frame, room, kind, False, False, rng)
    return canvas.patch


def _vary(canvas: Canvas, room: Patch, rng: np.random.Generator) -> None:
    people.vary(canvas, rng)
    if rng.random() < _OTHER_BACKGROUND_SHARE:
        backgrounds.vary(canvas, room, rng)


def _hold_up(
    canvas: Canvas,
    subject: Patch,
    room: Patch,
    kind: str,
    fills: bool,
    filtered: bool,
    rng: np.random.Generator,
) -> None:
    flat = Canvas(canvas.pixels, canvas.centre, canvas.unit)
    flat.pixels, _ = drawn_onto(subject, flat)
    _vary(flat, room, rng)
    area = (print_area if kind == "print" else screen_area)(rng)
    if fills:
        area = Rectangle(
            *np.multiply(flat.bounds, rng.uniform(0.92, 1.7, 4) + 0.2 / np.abs(flat.bounds).clip(0.3))
        )
    photo = area if fills else area.within(bounds(subject))
    # A medium whose edges show may be flawless, so that they are learnt too, and not only dull colours.
    edges_show = np.prod(area.within(flat.bounds).size) < 0.6 * np.prod(flat.bounds.size)
    flaws = min(1, rng.uniform(0, 1.4)) if edges_show and not filtered else 1
    if edges_show and rng.random() < (0.25 if kind == "print" else 0.05):  # a passport photo
        backgrounds.before_a_wall(flat, rng)
    if kind == "print":
        outline = printed(flat, photo, flaws, rng)
    else:
        outline = display(flat, area, photo, room, flaws, rng)
    if rng.random() < 0.45 * flaws:
        _add_glare(flat, rng)
    if rng.random() < 0.6 * flaws:
        flat.apply(effects.blur, flat.unit * rng.uniform(0.003, 0.016))
    medium, mask = _in_perspective(flat, outline, kind == "print" and rng.random() < 0.4, rng)

    skin = canvas.skin
    _set_the_room(canvas, room, fills, kind, rng)
    canvas.tilt, held = flat.tilt, Rectangle(*outline.min(0), *outline.max(0))
    if rng.random() < 0.25:  # by the top or the bottom
        canvas.tilt, held = flat.tilt + np.pi / 2, Rectangle(held.top, -held.right, held.bottom, -held.left)
    sides = [side for side in (-1, 1) if rng.random() < (0.12 if fills else 0.38)]
    hands = [Hand.on(held, side, skin, rng) for side in sides]
    for hand in hands:
        if rng.random() < 0.6:
            hand.paint_palm(canvas, rng)
    canvas.lay(medium, mask)
    for hand in hands:
        hand.paint_fingers(canvas, rng)
    canvas.tilt = flat.tilt


def _add_glare(canvas: Canvas, rng: np.random.Generator) -> None:
    """A flat glossy surface mirrors a lamp or a window, whatever the face's shape."""
    size = np.exp(rng.uniform(-2.2, 1, 2))
    lamp = Canvas(canvas.pixels, canvas.centre, canvas.unit, rng.normal(0, 0.5))
    shape = lamp.mask(
        Rectangle.around(*rng.normal(0, 0.7, 2), *size).outline(), softness=np.exp(rng.uniform(-3.5, -1))
    )
    strength = min(1, rng.uniform(0.1, 0.45) / min(1, size.prod()) ** 0.4) * np.exp(
        rng.normal((-0.1, 0, 0.05), 0.08)
    )
    canvas.apply(effects.veiled, effects.expose(cv2.cvtColor(shape, cv2.COLOR_GRAY2RGB), strength, 1))


def _in_perspective(
    flat: Canvas, outline: np.ndarray, bend: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The medium's picture and mask, turned about the face. Leaves that turn in `flat.tilt`."""
    layers = cv2.cvtColor(flat.pixels, cv2.COLOR_RGB2RGBA)
    layers[..., 3] = flat.mask(outline)
    if bend:
        layers = bent(layers, flat, rng.normal(0, 0.04, 2))
    level = np.linalg.inv(flat.placing)
    flat.tilt = tilt(rng) + rng.normal(0, 0.07)
    leaning = np.eye(3) + rng.normal(0, ((0.04, 0.03, 0), (0.03, 0.04, 0), (0.035, 0.035, 0)))
    motion = flat.placing @ leaning @ level
    layers = cv2.warpPerspective(layers, motion, layers.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
    return cv2.cvtColor(layers, cv2.COLOR_RGBA2RGB), cv2.extractChannel(layers, 3)


def _set_the_room(canvas: Canvas, room: Patch, fills: bool, kind: str, rng: np.random.Generator) -> None:
    """Left as it is, the room's own person holds the medium before their face."""
    choice = rng.random()
    if fills or choice < 0.4:
        canvas.pixels = any_part(room, canvas.pixels, rng)
    elif choice < 0.7:  # before their chest
        unit = canvas.unit * rng.uniform(0.9, 2.2)
        holder = Canvas(canvas.pixels, canvas.centre + unit * rng.uniform((-0.9, -1.8), (0.9, 0)), unit)
        canvas.pixels, _ = drawn_onto(room, holder)
    if rng.random() < 0.25:
        canvas.apply(effects.blur, canvas.unit * rng.uniform(0.005, 0.025))
    if kind == "replay" and rng.random() < 0.45:  # the camera exposes for the screen
        canvas.apply(effects.expose, rng.uniform(0.15, 0.9), 1)


def _add_a_phone_in_the_hand(canvas: Canvas, rng: np.random.Generator) -> None:
    """With the same painted fingers, so that neither a phone nor they mean an attack."""
    side, width = int(rng.choice([-1, 1])), rng.uniform(0.45, 0.9)
    phone = Rectangle.around(
        side * (width / 2 + rng.uniform(0.6, 1.3)), rng.uniform(0.2, 1.5), width, 2 * width
    )
    hand = Hand(phone, side, (phone.top + phone.bottom) / 2, width / 4, canvas.skin * rng.uniform(0.7, 1.1))
    hand.paint_palm(canvas, rng)
    canvas.fill(
        phone.outline(width / 8), rng.uniform(5, 90, 3) if rng.random() < 0.7 else rng.uniform(120, 240)
    )
    hand.paint_fingers(canvas, rng)
