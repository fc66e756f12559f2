"""One data folder, opened."""

import fcntl

from app.registry.aliases import Aliases
from app.registry.catalog import Catalog
from app.registry.datasets import Datasets
from app.registry.files import Files
from app.registry.jobs import Jobs
from app.registry.models import Models
from app.registry.retention import Retention
from app.settings import Settings


class Registry:
    def __init__(self, settings: Settings) -> None:
        data_dir = settings.data_dir.resolve()
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the training rows
        url = settings.database_url.get_secret_value() if settings.database_url else None
        with (data_dir / "start.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # workers and replicas start together
            self.catalog = Catalog(data_dir, url)
            self.catalog.migrate()
            self.files = Files(data_dir, self.catalog)
        self.models = Models(self.catalog, self.files)
        self.aliases = Aliases(self.catalog)
        self.datasets = Datasets(self.catalog, self.files)
        self.jobs = Jobs(self.catalog, self.files, settings)
        self.retention = Retention(self.catalog, self.files, settings.retention_days)

    def close(self) -> None:
        self.files.close()
        self.catalog.close()
