"""Describe a fitted model in Treegraft's terms. Both the client and the service build on this package.

A reader turns its format into `columns` (functions of the raw inputs), `trees` and `scores`. The `builder`
validates those, and `document` writes the result as JSON. Where a format computes its prediction in steps,
its reader follows them with `formulas`. A model that no reader can describe gets a `surrogate`.

Only `errors` can be imported without NumPy, which every library that fits models brings with it.
Nothing here is public: use `treegraft_client`.
"""
