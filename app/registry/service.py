"""The shared state of an API process."""

from app.access.keys import Keyring, RateLimit
from app.platform.database import Database
from app.platform.queue import Queue
from app.platform.settings import Settings
from app.registry.model_loader import ModelLoader
from app.registry.queues import Queues
from app.registry.source_loader import SourceLoader


class Service:
    """An API process's settings, database, queue and caches, which every handler takes."""

    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings = settings
        self.db = db
        self.keyring = Keyring(db)
        self.rate = RateLimit(settings.max_requests_per_second)
        self.queue = Queue(db)
        self.edits = Queues()  # of each task
        self.sources = SourceLoader(settings.source_cache_bytes)
        self.models = ModelLoader(db, settings)
