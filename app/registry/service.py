"""The shared state of an API process."""

from app.access.keyring import Keyring
from app.access.rate_limit import RateLimit
from app.platform.database import Database
from app.platform.queue import Queue
from app.platform.settings import Settings
from app.platform.turns import Turns
from app.registry.model_loader import ModelLoader
from app.registry.source_loader import SourceLoader


class Service:
    """An API process's settings, database, queue and caches, which every resource's functions take."""

    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings = settings
        self.db = db
        self.keyring = Keyring(db)
        self.rate = RateLimit(settings.max_requests_per_second)
        self.queue = Queue(db)
        self.edits = Turns()  # by caller and task
        self.sources = SourceLoader(settings.source_cache_bytes)
        self.models = ModelLoader(db, settings)
