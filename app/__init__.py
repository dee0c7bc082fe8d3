"""The service: HTTP, storage and jobs."""

import sys
from pathlib import Path

# An installed service runs on its own copy of the client, even if another version is installed beside it.
if (_bundled := Path(__file__).parents[1] / "treegraft_bundled").is_dir():
    sys.path.insert(0, str(_bundled))
