"""How the log of events, the hook and retention fit into the daemon."""

from haizead.config.configuration import Config
from haizead.feature import Feature, Gauge, Runtime
from haizead.features.events.hook import Hook
from haizead.features.events.methods import EventApi
from haizead.features.events.retention import RetentionSweeper
from haizead.features.events.tables import BOOKMARK


class EventsFeature(Feature):
    def __init__(self, runtime: Runtime) -> None:
        self.apis = [EventApi(runtime.engine, runtime.limiter, runtime.events, runtime.event_waiters)]
        follower = runtime.follower_at(BOOKMARK)
        self._hook = Hook(runtime.reactor, follower)
        self._sweeper = RetentionSweeper(runtime.reactor, runtime.storage)
        runtime.gauges.append(Gauge("hook_backlog", "Events that the hook has not had yet.", lambda: follower.backlog))

    def configure(self, config: Config, secrets: None) -> None:
        self._hook.configure(config.daemon.hook, config.daemon.hook_timeout)
        self._sweeper.configure(config.daemon.retention)

    async def stop(self) -> None:
        self._sweeper.configure(None)
        await self._hook.stop()
