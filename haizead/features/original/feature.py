"""How the original's methods fit into the daemon."""

from haizead.feature import Feature, Runtime
from haizead.features.original.methods import OriginalApi


class OriginalFeature(Feature):
    def __init__(self, runtime: Runtime) -> None:
        self.apis = [OriginalApi(runtime.methods, runtime.engine)]
