"""Keeps watch over one host: whether it answers, and what is on it."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred

from haizead.config.sections import Libvirt
from haizead.enactment.hypervisor.machines import Machines, Survey
from haizead.enactment.hypervisor.naming import VmId
from haizead.model.outage import Health
from haizead.service.clock import Timer
from haizead.service.driver import ActionError
from haizead.service.hypervisor.calls import Calls

log = logging.getLogger(__name__)


class Host:
    def __init__(
        self,
        reactor: Any,
        machines: Machines,
        options: Libvirt,
        on_health: Callable[["Host"], None],
        on_survey: Callable[["Host"], Awaitable[bool]],
    ) -> None:
        """`on_survey` clears away what should not be there, and says whether it all went."""
        self._reactor = reactor
        self._options = options
        self._on_health = on_health
        self._on_survey = on_survey
        self._timer: Timer | None = None
        self._stopped = self._is_looking = self._is_vetted = False
        self._silent_since = 0.0
        self._wanting_a_look: list[Deferred[None]] = []
        self._wanting_news: list[Deferred[None]] = []
        self.name = machines.node.name
        self.machines = machines
        self.calls = Calls(reactor, self.name)
        self.health: Health = "up"
        self.trouble = ""
        self.survey = Survey({}, set(), set())
        self.surveyed_at = float("-inf")  # when that survey began
        self.addresses: dict[VmId, str] = {}

    def stop(self) -> None:
        self._stopped = True
        self._set_timer(None)

    def look(self) -> Deferred[None]:
        """Fires after a survey that began no earlier than now."""
        looked: Deferred[None] = Deferred()
        self._wanting_a_look.append(looked)
        if not self._is_looking and not self._stopped:
            Deferred.fromCoroutine(self._keep_looking())
        return looked

    async def usable(self, patient: bool) -> bool:
        """Waits until the host has been cleared of stale VMs. A `patient` caller waits on until it is lost."""
        while not self._is_vetted and (self.health == "up" or (patient and self.health == "unreachable")):
            self._wanting_news.append(news := Deferred[None]())
            await news
        return self._is_vetted

    def note_silence(self, trouble: str) -> None:
        now = self._reactor.seconds()
        if self.health == "up":
            self._silent_since = now
        self.trouble, self._is_vetted = trouble, False
        self._set_health("lost" if now - self._silent_since >= self._options.lost_after else "unreachable")

    async def _keep_looking(self) -> None:
        self._is_looking = True
        self._set_timer(None)
        while self._wanting_a_look and not self._stopped:
            waiting, self._wanting_a_look = self._wanting_a_look, []
            try:
                await self._take_survey()
            except Exception:
                log.exception("Error in looking at %s", self.name)
            news, self._wanting_news = self._wanting_news, []
            for waiter in waiting + news:
                waiter.callback(None)
        self._is_looking = False
        self._set_timer(self._options.poll_interval)

    async def _take_survey(self) -> None:
        began = self._reactor.seconds()
        try:
            survey = await self.calls.make("survey", self.machines.survey, self._options.timeout, urgent=True)
        except ActionError as error:
            self.note_silence(str(error).removeprefix(f"{self.name}: "))
            self.calls.give_up(self.trouble)
            return
        self.survey, self.surveyed_at = survey, began
        self.addresses = {vm: found for vm, found in self.addresses.items() if survey.vms.get(vm) == "running"}
        is_clean = await self._on_survey(self)
        if is_clean or self._is_vetted:
            self.trouble, self._is_vetted = "", True
            self._set_health("up")
        else:
            self.note_silence("it has stale VMs that are not removed yet")
        if not self.calls.is_busy("addresses"):
            Deferred.fromCoroutine(self._find_addresses())

    async def _find_addresses(self) -> None:
        """Apart from the survey, because a guest can make this slow, and that must not count against its host."""
        running = [vm for vm, state in self.survey.vms.items() if state == "running"]

        def find(vms: list[VmId]) -> dict[VmId, str]:
            return {vm: found for vm in vms if (found := self.machines.address(vm))}

        if unknown := [vm for vm in running if vm not in self.addresses]:
            with suppress(ActionError):
                timeout = self._options.timeout * len(unknown)
                found = await self.calls.make("addresses", partial(find, unknown), timeout, urgent=True)
                self.addresses |= found

    def _set_health(self, health: Health) -> None:
        if health != self.health and not self._stopped:
            self.health = health
            log.log(
                logging.INFO if health == "up" else logging.WARNING, "%s is %s. %s", self.name, health, self.trouble
            )
            self._on_health(self)

    def _set_timer(self, delay: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if delay is None or self._stopped else self._reactor.callLater(delay, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self.look()
