"""The client that evaluates in this process, and asks the server only what it cannot know."""

import logging
import weakref
from functools import partial
from time import monotonic
from typing import Any, Unpack

from .assignment import Assignment, Attributes, fallback
from .client import Client, Options
from .outbox import Outbox
from .poller import Experiment, Poller
from .shared.manyarm_rules.evaluator import Choice
from .shared.manyarm_rules.tickets import Ticket
from .stores import RecentUnits, Store
from .units import Token, Unit, unit_id

LINKED = "manyarm-linked:"

# A named tuple's own constructor is a Python function, and a tenth of a local assignment's time.
_assignment = partial(tuple.__new__, Assignment)

log = logging.getLogger("manyarm_sdk")


class LocalClient(Client):
    """Weights move, so a hash gives the right arm only to a unit that is known to be new.

    A `store` or a `Token` supplies that knowledge. With neither, the server is asked once for
    each unit. It needs a server key.
    """

    def __init__(
        self,
        url: str,
        key: str,
        *,
        store: Store | None = None,
        poll_interval: float = 10.0,
        **options: Unpack[Options],
    ) -> None:
        if poll_interval <= 0:
            raise ValueError("poll_interval must be above 0.")
        super().__init__(url, key, **options)
        self._has_store = store is not None
        self._store: Store = RecentUnits() if store is None else store
        self._exposures = Outbox("exposures", self._send_exposures, *self._queueing)
        self._outboxes.insert(0, self._exposures)
        self._poller = Poller(self._transport, poll_interval, store)
        self._poller.start()
        weakref.finalize(self, self._poller.stop)

    def refresh(self, timeout: float = 10.0) -> bool:
        """Fetch the configuration now. True if that worked."""
        return self._poller.poll(monotonic() + timeout)

    def unlink(self, anonymous: Unit, unit: Unit, timeout: float = 10.0) -> bool:
        if not super().unlink(anonymous, unit, timeout):
            return False
        try:
            for one in anonymous, unit:
                self._forget_arms(one)
        except Exception:
            log.exception("Manyarm could not write to its store.")
        return True

    def close(self) -> bool:
        self._poller.stop()
        return super().close()

    def _resolve(
        self,
        experiment: str,
        unit: Unit,
        attributes: Attributes | None,
        default: str | None,
        enrol: bool,
        period: int | None = None,
        deadline: float | None = None,
    ) -> Assignment:
        try:
            if not self._poller.ready:
                deadline = deadline or monotonic() + self.timeout
                self._poller.wait(deadline)
            answer = self._evaluate(experiment, unit, attributes, default, enrol, period)
            if answer is None:
                answer = super()._resolve(
                    experiment, unit, attributes, default, enrol, period, deadline
                )
        except Exception:  # The store is the application's, and may raise anything.
            log.exception("Manyarm gave the default for %r.", experiment)
            return fallback(experiment, unit, default, "unavailable")
        return answer

    def _evaluate(
        self,
        key: str,
        unit: Unit,
        attributes: Attributes | None,
        default: str | None,
        enrol: bool,
        period: int | None,
    ) -> Assignment | None:
        """The answer, or None if only the server knows it."""
        experiments, name = self._poller.experiments, unit_id(unit)
        if experiments is None:
            # An assignment made now could not be remembered, and the unit would later seem new.
            remembers = self._has_store or isinstance(unit, Token)
            return fallback(key, unit, default, "unavailable") if remembers else None
        experiment = experiments.get(key)
        if experiment is None or not name:
            unknown = key not in experiments
            return fallback(key, unit, default, "unknown_experiment") if unknown else None
        choice = experiment.regardless(name, attributes) or self._choose(
            experiment, unit, name, attributes, enrol, period
        )
        if choice is None:
            return None
        arm, reason = choice
        enrolled = reason == "assigned"
        period = experiment.period if reason == "preview" else None
        return _assignment((key, arm.key, arm.payload, enrolled, reason, period, unit, attributes))

    def _choose(
        self,
        experiment: Experiment,
        unit: Unit,
        name: str,
        attributes: Attributes | None,
        enrol: bool,
        period: int | None,
    ) -> Choice | None:
        if experiment.randomise_by:
            return self._choose_by_account(experiment, name, attributes, enrol)
        token = unit if isinstance(unit, Token) else None
        entry = experiment.store_key + name
        round = 0
        if experiment.hold_us:
            if ticket := self._latest_ticket(experiment, token, entry):
                if ticket.period > experiment.period:  # Its arm may be newer than the last poll.
                    return None
                now_us = self._poller.server_microseconds(monotonic())
                if held := experiment.held_arm(ticket, now_us):
                    return experiment.returning(held, attributes)
                round = ticket.round + 1
        elif stored := (token and token.recall(experiment.salt)) or self._store.get(entry):
            arm_key = stored.decode() if isinstance(stored, bytes) else stored
            if token:
                token.remember(experiment.salt, arm_key)
            known = experiment.arms_by_key.get(arm_key)  # It may be newer than the last poll.
            return experiment.returning(known, attributes) if known else None
        if experiment.pool or (period is not None and period != experiment.period):
            return None
        is_new = experiment.store_is_complete or (token and token.complete)
        if not is_new or self._store.get(LINKED + name):
            return None
        choice = experiment.newcomer(name, attributes, enrol, None, round)
        if choice[1] != "assigned":
            return choice
        arm = choice[0].key
        copied = attributes and dict(attributes)
        moment = monotonic()
        exposure = experiment.key, name, arm, experiment.period, copied, moment, round
        if not self._exposures.offer(exposure):
            return None
        if experiment.hold_us:
            until_us = self._poller.server_microseconds(moment) + experiment.hold_us
            arm = str(Ticket(round, experiment.period, until_us, arm))
        self._remember(experiment, token, entry, arm)
        return choice

    def _choose_by_account(
        self, experiment: Experiment, name: str, attributes: Attributes | None, enrol: bool
    ) -> Choice | None:
        """Only the server draws an account, so that colleagues who arrive at once agree.

        The store holds each account's arm, and the account that each unit was last enrolled with.
        """
        account, entry = experiment.account_of(attributes), experiment.store_key + name
        if not account:
            return None
        stored = _as_text(self._store.get(experiment.accounts_key + account))
        if not stored:
            choice = experiment.newcomer(account, attributes, enrol)
            is_outside = choice[1] not in ("assigned", "preview")
            return choice if is_outside and experiment.store_is_complete else None
        arm = experiment.arms_by_key.get(stored)
        if arm is None:  # It is newer than the last poll.
            return None
        last_account = _as_text(self._store.get(entry))
        if last_account == account:
            return experiment.returning(arm, attributes)
        choice = experiment.colleague(arm, attributes, enrol)
        if choice[1] != "assigned":
            is_new = experiment.store_is_complete and not last_account
            return choice if is_new and not self._store.get(LINKED + name) else None
        copied = attributes and dict(attributes)
        exposure = experiment.key, name, arm.key, experiment.period, copied, monotonic(), 0
        if not self._exposures.offer(exposure):
            return None
        self._remember(experiment, None, entry, account)
        return choice

    def _latest_ticket(
        self, experiment: Experiment, token: Token | None, entry: str
    ) -> Ticket | None:
        """A token may be an old copy, so the store is read too."""
        texts = token and token.recall(experiment.salt), self._store.get(entry)
        ticket = max((Ticket.read(text) for text in texts if text), default=None)
        if token and ticket:
            token.remember(experiment.salt, str(ticket))
        return ticket

    def _learn(self, answer: Assignment, ticket: str | None) -> None:
        experiment = (self._poller.experiments or {}).get(answer.experiment)
        if experiment and not experiment.pool and answer.reason == "assigned" and answer.arm:
            token = answer.unit if isinstance(answer.unit, Token) else None
            entry = experiment.store_key + unit_id(answer.unit)
            if not experiment.randomise_by:
                self._remember(experiment, token, entry, ticket or answer.arm)
            elif account := experiment.account_of(answer.attributes):
                self._remember(experiment, None, experiment.accounts_key + account, answer.arm)
                self._remember(experiment, None, entry, account)

    def _remember(self, experiment: Experiment, token: Token | None, entry: str, arm: str) -> None:
        if token:
            token.remember(experiment.salt, arm)
        try:
            self._store[entry] = arm
        except Exception:  # The unit is enrolled by now, so it must still be given its arm.
            experiment.store_is_complete = False
            log.exception("Manyarm could not write to its store.")

    def _link(self, anonymous: Unit, unit: Unit, deadline: float) -> bool:
        try:
            self._share_arms(anonymous, unit)
        except Exception:
            log.exception("Manyarm could not write to its store.")
        if not self._failures:  # The server can only pass on an arm that it has heard of.
            self._exposures.flush(monotonic() + (deadline - monotonic()) / 2)
        return super()._link(anonymous, unit, deadline)

    def _share_arms(self, anonymous: Unit, unit: Unit) -> None:
        """From now on, either id may be enrolled through the other, so neither is known new."""
        for one in anonymous, unit:
            if isinstance(one, Token):
                one.complete = False
        was_linked = any(self._store.get(LINKED + unit_id(one)) for one in (anonymous, unit))
        for one in anonymous, unit:
            self._store[LINKED + unit_id(one)] = "linked"
        if was_linked:  # A third id is involved, and only the server knows how.
            return
        for experiment in filter(None, (self._poller.experiments or {}).values()):
            source, target = (experiment.store_key + unit_id(one) for one in (anonymous, unit))
            is_new = experiment.store_is_complete and not self._store.get(target)
            if is_new and (arm := self._store.get(source)):
                self._store[target] = arm

    def _forget_arms(self, unit: Unit) -> None:
        """Some came through the link, and only the server knows which."""
        if isinstance(unit, Token):
            unit.complete, unit.arms = False, {}
        self._store[LINKED + unit_id(unit)] = "linked"
        for experiment in filter(None, (self._poller.experiments or {}).values()):
            if self._store.get(entry := experiment.store_key + unit_id(unit)):
                self._store[entry] = ""

    def _send_exposures(self, batch: list[Any], deadline: float) -> dict[str, Any] | None:
        on_server = self._poller.server_microseconds
        exposures = [
            {
                "experiment": key,
                "unit": unit,
                "arm": arm,
                "period": period,
                "attributes": attributes or None,
                "exposed_us": on_server(moment),
                **({"round": round} if round else {}),
            }
            for key, unit, arm, period, attributes, moment, round in batch
        ]
        return self._transport.request("exposures", {"exposures": exposures}, deadline).body

    def _after_fork(self) -> None:
        super()._after_fork()
        self._poller.reset()


def _as_text(stored: str | bytes | None) -> str | None:
    return stored.decode() if isinstance(stored, bytes) else stored
