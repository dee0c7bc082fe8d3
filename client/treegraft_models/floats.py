"""Find exactly where a function of a float crosses a threshold."""

import ctypes
import math
import struct
import sys
from collections.abc import Callable

LARGEST = sys.float_info.max


def to_float32(number: float) -> float:
    return ctypes.c_float(number).value


def before(number: float) -> float:
    return math.nextafter(number, -math.inf)


def rounding_edge(number: float) -> float:
    """Roughly the largest float that is at most `number` once it is rounded to float32."""
    if not math.isfinite(number):
        return number
    spacing = 2.0 ** max(math.frexp(number)[1] - 24, -149)
    return (number // spacing + 0.5) * spacing


def widen(threshold: float) -> float:
    """Exactly the largest float that is at most `threshold` once it is rounded to float32."""
    return last_float(lambda number: to_float32(number) <= threshold, rounding_edge(threshold))


def last_float(holds: Callable[[float], bool], guess: float) -> float:
    """The largest float for which `holds`, which is true for the lowest and false for the highest.

    Undoing a pipeline's steps by algebra would be off by a rounding or two, and values on a threshold would
    go the wrong way. So this runs the steps themselves, in growing strides from the guess, then by halving.
    """
    low, high = _rank(-LARGEST), _rank(LARGEST)
    probe, stride = _rank(guess), 1
    while high - low > 1:
        if not low < probe < high:
            probe = (low + high) // 2
        if holds(_unrank(probe)):
            low, probe = probe, probe + stride
        else:
            high, probe = probe, probe - stride
        stride *= 2
    return _unrank(low)


def _rank(number: float) -> int:
    """Number the floats in order, with neighbours one apart."""
    bits: int = struct.unpack("q", struct.pack("d", abs(number)))[0]
    return -bits if number < 0 else bits


def _unrank(rank: int) -> float:
    return math.copysign(struct.unpack("d", struct.pack("q", abs(rank)))[0], rank)
