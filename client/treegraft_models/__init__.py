"""Turn fitted models and model files into model documents. Both the client and the service use this package.

A reader follows a pipeline's `steps` on `columns`, which are functions of the raw inputs, and follows any
arithmetic on predictions with `formulas`. It writes the result with `documents`, and the service validates
that. A model that no reader can describe gets a `surrogate`.

Only `errors` can be imported without NumPy, which every library that fits models brings with it.
Nothing here is public: use `treegraft_client`.
"""
