"""Lists as forms and flags give them. This imports nothing slow, for the command line's sake."""

import csv


def split_list(text: str) -> list[str]:
    """Items with commas or line ends between them. One with a comma of its own is quoted."""
    lines = csv.reader(text.splitlines(), skipinitialspace=True)
    return [item.strip() for line in lines for item in line if item.strip()]
