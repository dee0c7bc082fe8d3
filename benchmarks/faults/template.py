"""The imports and compiled loops of the process from which forks.py forks the others."""

import gc
from importlib import import_module

from core.numerics.threads import limit_threads
from core.warm import warm_training

for module in ("app.api", "app.server", "app.worker.loop", "app.worker.training_process"):
    import_module(module)

limit_threads(1)  # a thread would not survive the fork
warm_training()
gc.freeze()  # or each fork's first collection would walk, and so copy, all of the above
