"""Split the lists in form fields and flags. The command line uses this, so it imports nothing slow."""

import csv


def split_list(text: str) -> list[str]:
    """Split at commas and line ends. An item that contains a comma must be quoted."""
    lines = csv.reader(text.splitlines(), skipinitialspace=True)
    return [item.strip() for line in lines for item in line if item.strip()]
