"""How seats fit into the daemon."""

from functools import partial

from haizead.feature import LOGINS, Feature, Runtime
from haizead.features.images.interface import IMAGES_FOR_REQUESTS
from haizead.features.leases.interface import LEASE_REPLIES, REQUEST_STEPS
from haizead.features.seats.leavers import Leavers
from haizead.features.seats.methods import SeatApi
from haizead.features.seats.seating import with_seats_checked
from haizead.features.users.interface import USER_HOOKS, USERS
from haizead.runtime.orders import Orders


class SeatsFeature(Feature):
    def __init__(self, runtime: Runtime) -> None:
        users = runtime.need(USERS)
        self.apis = [
            SeatApi(
                engine=runtime.engine,
                lookup=runtime.lookup,
                limiter=runtime.limiter,
                driver=runtime.driver,
                orders=Orders(runtime.engine, runtime.lookup, runtime.need(LOGINS)),
                users=users,
                views=runtime.need(LEASE_REPLIES),
                images=runtime.need(IMAGES_FOR_REQUESTS),
            )
        ]
        self._leavers = Leavers(runtime.engine, users, runtime.event_waiters)
        runtime.need(USER_HOOKS).after_removal.append(self._leavers.after_removal)
        runtime.need(REQUEST_STEPS).append(partial(with_seats_checked, users))

    def start(self) -> None:
        self._leavers.catch_up()
