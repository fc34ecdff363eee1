"""How the portal fits into the daemon."""

from haizead.feature import AUTHENTICATOR, HOME_PAGE, Feature, Runtime
from haizead.features.portal.routes import Portal


class PortalFeature(Feature):
    def __init__(self, runtime: Runtime) -> None:
        portal = Portal(runtime.engine, runtime.limiter, runtime.need(AUTHENTICATOR), runtime.events)
        self.routes = portal.routes
        runtime.offer(HOME_PAGE, portal.page)
