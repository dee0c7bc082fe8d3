"""Models from other programs. Every file is read as data, so that no upload can run code."""
