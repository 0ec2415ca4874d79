"""Operators' commands, applied to one shard."""

from typing import NamedTuple

import numpy as np

from streamkm.alerts import Alert, Command, Mode, Reply
from streamkm.clock import Clock
from streamkm.detector.models import Models
from streamkm.incidents.anomalies import REMEMBERED, Anomalies
from streamkm.incidents.book import Incidents
from streamkm.incidents.wording import printable, span
from streamkm.mutes import Mutes, matches
from streamkm.population import Population


class _Answer(NamedTuple):
    message: str
    applied: bool = True
    known: bool = True
    modes: tuple[Mode, ...] = ()


class Teacher(NamedTuple):
    population: Population
    models: Models
    incidents: Incidents
    anomalies: Anomalies
    clock: Clock
    mutes: Mutes

    def obey(self, command: Command, shard: int, alerts: list[Alert]) -> Reply:
        """Apply the command and say what it did. The events of incidents that it ends join `alerts`."""
        if command.action == "mute":
            answer = self._mute(command)
        elif command.action in ("accept", "reject"):
            answer = self._judge(command, alerts)
        elif (slot := self.population.entities.slots.get(command.target)) is None:
            answer = _Answer(f"no entity is called '{command.target}'", applied=False, known=False)
        elif command.action == "reset":
            answer = self._reset(slot, command, alerts)
        elif not (modes := tuple(self.models.modes(self._model(slot)))):
            answer = _Answer(f"{command.target} is still warming up, and has no modes yet", applied=False)
        elif command.action == "list":
            answer = _Answer(f"{command.target} has {len(modes)} modes", modes=modes)
        else:
            answer = self._name(slot, command)
        return Reply(
            command=command.id, shard=shard, **answer._replace(message=printable(answer.message))._asdict()
        )

    def _model(self, slot: int) -> int:
        return int(self.population.model_of[slot])

    def _changing(self, slot: int) -> int:
        """Announce a change to the entity and its model, and return the model's slot."""
        self.population.touch(np.array([slot], np.int32), self.population.model_of[[slot]])
        return self._model(slot)

    def _name(self, slot: int, command: Command) -> _Answer:
        if command.mode is None or not command.name:
            return _Answer("give the id of a mode, and a name for it", applied=False)
        if not self.models.name(self._changing(slot), command.mode, command.name):
            return _Answer(
                f"{command.target} has no mode {command.mode}: see `streamkm mode list`", applied=False
            )
        return _Answer(f"mode {command.mode} of {command.target} is now called '{command.name}'")

    def _judge(self, command: Command, alerts: list[Alert]) -> _Answer:
        incident, peak = command.target, self.anomalies.peaks.get(command.target)
        if not peak or (slot := self.population.entities.slots.get(peak.entity)) is None:
            reason = (
                f"'{incident}' is not an open anomaly, nor one of the latest {REMEMBERED}: "
                "give an alert's `incident`, not its `id`"
            )
            return _Answer(reason, applied=False, known=False)
        model = self._changing(slot)
        if command.action == "reject":
            name = command.name or f"incident-{incident[:8]}"
            mode = self.models.reject(model, slot, peak.time, peak.row, incident, name)
            effect = f"{peak.entity} will never learn incident {incident}, and will call its like '{name}'"
        else:
            mode = self.models.accept(model, slot, peak.time, peak.row, incident)
            effect = f"{peak.entity} has a new normal: incident {incident} was accepted as its mode {mode}"
        if mode is None:
            return _Answer(
                f"the model of {peak.entity} is warming up, or has no room for more taught modes", False
            )
        if command.action == "accept":
            if command.name:
                self.models.name(model, mode, command.name)
            if (latest := self.incidents.open.get((slot, "anomaly"))) and latest.incident == incident:
                alerts.append(self._resolve(slot, "new_normal", effect))
        return _Answer(effect)

    def _reset(self, slot: int, command: Command, alerts: list[Alert]) -> _Answer:
        live, model = self.population.entities.live(), self._model(slot)
        members = live[self.population.model_of[live] == model]
        self.population.reset(members, np.array([model]))
        others = f", with the {len(members) - 1} other entities that share it" if len(members) > 1 else ""
        effect = f"the model of {command.target} was reset and will warm up again{others}"
        alerts += [
            self._resolve(m, "anomaly", effect)
            for m in members.tolist()
            if (m, "anomaly") in self.incidents.open
        ]
        return _Answer(effect)

    def _resolve(self, slot: int, kind: str, summary: str) -> Alert:
        self.anomalies.clear(np.array([slot]))
        return self.incidents.follow(
            slot, "anomaly", "resolved", self.clock.heard[slot], summary, kind=kind, backfill=False
        )

    def _mute(self, command: Command) -> _Answer:
        pattern = command.target
        if not command.duration:
            lifted = self.mutes.lift(pattern)
            return _Answer(f"'{pattern}' {'is no longer' if lifted else 'was not'} muted", lifted, lifted)
        heard = self.clock.heard[
            [slot for name, slot in self.population.entities.slots.items() if matches(name, pattern)]
        ]
        heard = np.sort(heard[np.isfinite(heard)])
        present = float(heard[len(heard) // 2]) if len(heard) else command.time
        self.mutes.add(pattern, command.duration, command.time, present)
        return _Answer(
            f"'{pattern}' is muted for {span(command.duration)}; entities that match: {len(heard)}"
        )
