"""A boosted model as a source, against the library that fitted it."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import catboost  # type: ignore[import-untyped]
import lightgbm
import numpy as np
import xgboost

from app.formats.models.read import read_model
from app.platform.limits import Limits
from benchmarks.speed.problems import draw
from benchmarks.speed.run import Result, Run, faster, say, timed
from benchmarks.speed.servers import run_treegraft
from core.numerics.threads import thread_budget

_TREES, _ROWS = 1000, 10_000


def _saved(model: Any, library: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path, options = Path(folder, "model.json"), {"format": "json"} if library == "CatBoost" else {}
        getattr(model, "booster_", model).save_model(str(path), **options)
        return path.read_bytes()


def against_their_libraries(run: Run) -> Iterator[Result]:
    trees, threads = run.size(_TREES), thread_budget()
    libraries: dict[str, Callable[[], Any]] = {
        "XGBoost": lambda: xgboost.XGBClassifier(n_estimators=trees, n_jobs=threads),
        "LightGBM": lambda: lightgbm.LGBMClassifier(n_estimators=trees, n_jobs=threads, verbose=-1),
        "CatBoost": lambda: catboost.CatBoostClassifier(
            trees, thread_count=threads, verbose=False, allow_writing_files=False
        ),
    }
    rows = draw(run.weather, run.size(40_000)).pooled()
    x = run.weather.rows.sample(run.size(_ROWS), 1).x
    with run_treegraft("--no-worker") as server:
        for library, make in libraries.items():
            say(f"Fitting {trees:,} trees in {library}")
            fitting, model = timed(partial(make().fit, rows.x, rows.y))
            saved = _saved(model, library)
            uploading, _ = timed(partial(server.client.add_source, "boosted", model=saved), 3)
            size = f"{len(saved) / 1e6:.1f} MB"
            yield faster(f"Uploading {trees:,} {library} trees", uploading, "fitting them", fitting, size)

            source, _ = read_model(saved, None, Limits())
            ours, found = timed(partial(source.predict, x), 7)
            theirs, expected = timed(partial(model.predict_proba, x), 7)
            notes = f"probabilities differ by at most {np.abs(found - expected).max():.0e}"
            yield faster(f"Predicting {len(x):,} rows with them", ours, library, theirs, notes)
