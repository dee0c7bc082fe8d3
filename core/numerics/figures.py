"""Format numbers for people to read."""


def figure(number: float, digits: int = 3) -> str:
    """Round to this many significant digits, but keep all those before the point, up to a billion."""
    is_whole = 10 ** (digits - 1) <= abs(float(f"{number:.{digits}g}")) < 1e9
    return f"{number:,.0f}" if is_whole else f"{number:#,.{digits}g}"


def signed(number: float) -> str:
    return f"{'+' if number > 0 else '−'}{figure(abs(number), 2)}" if number else "0"
