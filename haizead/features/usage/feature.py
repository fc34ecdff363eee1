"""How the reports of usage fit into the daemon."""

from haizead.feature import Feature, Runtime
from haizead.features.usage.methods import UsageApi
from haizead.features.users.interface import USERS


class UsageFeature(Feature):
    def __init__(self, runtime: Runtime) -> None:
        self.apis = [UsageApi(runtime.engine, runtime.lookup, runtime.need(USERS))]
