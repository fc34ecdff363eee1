"""How leases' methods fit into the daemon."""

from haizead.feature import Feature, Runtime
from haizead.features.images.interface import IMAGES_FOR_REQUESTS
from haizead.features.leases.creation import CreateApi
from haizead.features.leases.heartbeats import HeartbeatMonitor
from haizead.features.leases.interface import LEASE_REPLIES, REQUEST_STEPS
from haizead.features.leases.reading import LeaseApi
from haizead.features.leases.updates import UpdateApi
from haizead.features.leases.views import LiveViews
from haizead.features.users.interface import USERS


class LeasesFeature(Feature):
    def __init__(self, runtime: Runtime) -> None:
        engine, lookup, users = runtime.engine, runtime.lookup, runtime.need(USERS)
        views = LiveViews(engine, lookup, runtime.driver, users)
        self._heartbeats = HeartbeatMonitor(engine)
        creation = CreateApi(
            engine=engine,
            lookup=lookup,
            limiter=runtime.limiter,
            planner=runtime.planner,
            users=users,
            images=runtime.need(IMAGES_FOR_REQUESTS),
            views=views,
            heartbeats=self._heartbeats,
        )
        self.apis = [
            creation,
            LeaseApi(engine, lookup, users, views),
            UpdateApi(
                engine=engine,
                lookup=lookup,
                limiter=runtime.limiter,
                planner=runtime.planner,
                views=views,
                heartbeats=self._heartbeats,
            ),
        ]
        runtime.offer(LEASE_REPLIES, views)
        runtime.offer(REQUEST_STEPS, creation.request_steps)

    def start(self) -> None:
        self._heartbeats.start()

    async def stop(self) -> None:
        self._heartbeats.stop()
