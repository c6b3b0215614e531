"""A check of a registration: two scans in alternating squares, whose edges should run on unbroken."""

from dataclasses import replace

import numpy as np

from workers.analysis.visits.visit import Drawing
from workers.imaging.volume import Volume
from workers.pictures.picture import Picture
from workers.pictures.scenes import Scene

SQUARES = 6


class _AsRegistered(Scene):
    """A series as the registration saw it, in which a CT shows both the skull and the ventricles."""

    @property
    def volume(self) -> Volume:
        return self.scans.sketch(self.stack)


def drawn_on(scene: Scene, drawing: Drawing) -> Scene | None:
    """The series from which a registration carried the contours to this scene, placed as it was then."""
    if drawing.drawn_on is None or drawing.agreement is None:
        return None
    return _AsRegistered(drawing.drawn_on, scene.scans, scene.to_first @ drawing.to_scan, {}, {})


def checkerboard(first: Picture, second: Picture) -> Picture:
    """Both are slices of one view. The top left square, and the overlays, are those of `first`."""
    side = len(first.grey)
    square = np.arange(side) * SQUARES // side
    # Dimming one scan a little keeps the squares visible when the registration is perfect.
    dimmed = (second.grey * 0.8).astype(np.uint8)
    return replace(first, grey=np.where((square[:, None] + square) % 2, dimmed, first.grey))
