"""How the site's figures fit into the daemon."""

from haizead.feature import Feature, Runtime
from haizead.features.images.interface import IMAGES_FOR_REQUESTS
from haizead.features.site.methods import SiteApi


class SiteFeature(Feature):
    def __init__(self, runtime: Runtime) -> None:
        self.apis = [SiteApi(runtime.engine, runtime.limiter, runtime.driver, runtime.need(IMAGES_FOR_REQUESTS))]
