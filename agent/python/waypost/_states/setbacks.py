"""Follows a run's training after it has caught an exception, to see whether it goes on.

`verdicts` judges each exception by the code alone. Some verdicts leave open whether the loop stops,
so this module counts the passes and the logging calls that come afterwards. What they do not settle
is a doubt, and the run then ends as `unknown`.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import NamedTuple

from waypost._states import bytecode, scope
from waypost._states.call_sites import (
    CallSites,
    Site,
    Stack,
    chain_of,
    is_inside,
    left_by,
    stack_from,
)
from waypost._states.exceptions import identity_of
from waypost._states.lost_training import SKIPS_MIN
from waypost._states.verdicts import Meaning, Verdict, judge

# Each takes the name and the place of the exception.
_DOUBTS = {
    Meaning.MAY_BREAK_OFF: "{} broke off work that may have been training",
    Meaning.SKIPS: "a loop that logs kept catching {} after its last point",
    Meaning.MAY_STOP: "the training loop caught {}, and ended soon after",
}
_NONE = Verdict(Meaning.HARMLESS)


class _Skips(NamedTuple):
    """The counts of `Setbacks` before a logging call, and how many calls the run had completed."""

    since_log: int
    survived: int
    log_count: int


class _Suspicion:
    """A training loop that may be about to stop for an exception that it has caught."""

    def __init__(self, case: object, verdict: Verdict, on_survival: Callable[[], None]) -> None:
        self.case = case
        self.verdict = verdict
        self._on_survival = on_survival
        # How often a loop around the handler has gone back to its start since.
        self.passes = 0
        # Whether the training loop may still be running.
        self.is_open = True

    def count_pass(self) -> None:
        # A loop also goes back to its start in order to end, so one whole pass takes two.
        self.passes += 1
        if self.passes > 1 and not self.verdict.cuts_epoch:
            self._on_survival()


class _PassCounter(NamedTuple):
    """Follows the loops of one frame, between a handler and the training loop."""

    suspicion: _Suspicion
    site: Site
    loops: list[range]
    is_outermost: bool

    def on_jump(self, source: int, target: int) -> bool:
        is_within = any(target in loop for loop in self.loops)
        starts = (loop.start for loop in bytecode.listing_of(self.site.code).loops)
        if not is_within and target in starts:
            self.on_leave()
            return False
        if self.suspicion.is_open and target <= self.site.offset < source:
            self.suspicion.count_pass()
        return self.suspicion.is_open

    def on_leave(self) -> None:
        if self.is_outermost:
            self.suspicion.is_open = False


def _count_passes(suspicion: _Suspicion, handling: FrameType, here: Site) -> None:
    """Follows each loop from the handler out to the training loop that may stop."""
    outermost = suspicion.verdict.loops[0][0].code
    frame: FrameType | None = handling
    for site in (here, *stack_from(handling.f_back)):
        is_outermost = site.code is outermost
        loops = bytecode.loops_around(site.code, site.offset)
        if is_outermost:
            loops = [loop for _, loop in suspicion.verdict.loops]
        if frame and loops:
            scope.events.follow_jumps(frame, _PassCounter(suspicion, site, loops, is_outermost))
        if is_outermost or frame is None:
            break
        frame = frame.f_back


class Setbacks:
    """The caught exceptions of one run. `on_survival` is called when a suspicion is cleared."""

    def __init__(
        self, sites: CallSites, is_first_rank: bool, on_survival: Callable[[], None]
    ) -> None:
        self._sites = sites
        self._is_first_rank = is_first_rank
        self._on_survival = on_survival
        # Programs catch the same exception many times, and judging it takes long.
        self._verdicts: dict[object, Verdict] = {}
        # The verdict on the run's error, and which calls had logged if it had trained by then.
        self._verdict = _NONE
        self._logged_before: set[tuple[int, int]] = set()
        self._suspicion: _Suspicion | None = None
        # The exceptions that were suspected once, and after which the training logged on.
        self._survived: set[object] = set()
        # The exceptions that the training loop has caught since the last logging call, and the most
        # that it has caught between two calls.
        self.skips = 0
        self._skips_survived = 0
        self._last_skipped = identity_of(None)
        self._before_log: _Skips | None = None

    @property
    def doubt(self) -> str:
        """What was seen, if it leaves open whether the run's error has ended the training."""
        # A loop that is left in the very pass that set its flag has stopped for it.
        if self._suspicion and self._verdict.sets_flag and not self._suspicion.passes:
            return ""
        return _DOUBTS.get(self._verdict.meaning, "")

    @property
    def is_undecided(self) -> bool:
        """Whether a further exception may change the verdict."""
        return bool(self.doubt or (self._suspicion and self._suspicion.is_open))

    @property
    def concerns_loop(self) -> bool:
        """Whether the run's error was caught in or around a loop that logs."""
        return bool(self._verdict.loops)

    def note_error(self) -> None:
        """The run has an error from now on, unless its training goes on."""
        if self._sites.has_trained and not self._logged_before:
            self._logged_before = self._sites.calls_so_far()

    def forget_error(self) -> None:
        self._adopt(_NONE)
        self._logged_before = set()

    def _adopt(self, verdict: Verdict) -> None:
        if self._suspicion:
            self._suspicion.is_open = False
        self._verdict, self._suspicion = verdict, None

    def add_log(self, stack: Stack, handled: BaseException | None, log_count: int) -> bool:
        """Notes a logging call, and returns whether it shows that the training goes on.

        For that the same chain of calls must have logged before. A loop of summaries does so too,
        so the call must also be one of the training's. While the loop may stop, it must be in a
        later pass, because the rest of the last pass may log. `handled` is the exception that the
        caller is handling, since a handler may log the very failure."""
        if self.skips and identity_of(handled) == self._last_skipped:
            return False
        self._before_log = _Skips(self.skips, self._skips_survived, log_count)
        self._skips_survived, self.skips = max(self._skips_survived, self.skips), 0
        is_in_loop = is_inside(stack, self._verdict.loops)
        if not self._sites.has_repeated(stack):
            is_first_step = self._verdict.meaning is Meaning.BROKEN_OFF and not self._logged_before
            return is_in_loop and (is_first_step or self._verdict.meaning is Meaning.SKIPS)
        if (suspicion := self._suspicion) is None or not suspicion.is_open:
            was_training = self._logged_before or self._verdict.meaning is Meaning.SKIPS
            return is_in_loop or not was_training or self._has_logged_before(stack)
        if has_gone_on := is_in_loop and suspicion.passes > 0:
            self._survived.add(suspicion.case)
        return has_gone_on

    def _has_logged_before(self, stack: Stack) -> bool:
        """Compares the calls up to the first loop, since summaries may use the same helper."""
        for site in stack:
            if (id(site.code), site.offset) not in self._logged_before:
                return False
            if bytecode.loops_around(site.code, site.offset):
                break
        return True

    def _has_stalled(self) -> bool:
        """Whether the training loop now only catches exceptions, as after some errors of a GPU."""
        # The other ranks often log nothing.
        should_log = self._is_first_rank or self._sites.has_trained
        return self.skips >= max(SKIPS_MIN, 2 * self._skips_survived + 1) and should_log

    def add_exception(
        self, error: BaseException, frame: FrameType, handler: int, log_count: int, is_helper: bool
    ) -> bool:
        """Returns whether the block of `frame` that has this handler may have ended the training.

        This is called for every exception that the program handles, and is quick for most. A helper
        is a function that does not log, and matters only if a loop stops for what it returns."""
        if not (left := left_by(error)):
            return False
        case = (handler, type(error), *chain_of(tuple(left)))
        # A verdict rests on the logging calls that were known when it was given.
        known = case, len(self._sites.logs)
        if (verdict := self._verdicts.get(known)) is None:
            verdict = judge(self._sites, error, frame, handler, self._is_first_rank)
        if verdict.meaning not in (Meaning.BROKEN_OFF, Meaning.MAY_BREAK_OFF):
            self._verdicts[known] = verdict
        if is_helper and not verdict.sets_flag:
            return False
        if verdict.meaning is Meaning.SKIPS:
            # A call is noted before its arguments are computed, and they may be what has raised.
            if self._before_log and self._before_log.log_count == log_count:
                self.skips, self._skips_survived, _ = self._before_log
            self._before_log = None
            self.skips += 1
            self._last_skipped = identity_of(error)
            if self._suspicion or not self._has_stalled():
                return False
        # A training that has once survived a flag, or the loss of some metrics, always will.
        is_alike = verdict.has_fixed_step if verdict.cuts_epoch else verdict.sets_flag
        is_survived = is_alike and case in self._survived
        is_weaker = verdict.meaning is Meaning.MAY_BREAK_OFF and self._suspicion
        if verdict.meaning is Meaning.HARMLESS or is_survived or is_weaker:
            return False
        self._adopt(verdict)
        if verdict.meaning is Meaning.MAY_STOP:
            self._suspicion = _Suspicion(case, verdict, self._on_survival)
            _count_passes(self._suspicion, frame, left[0])
        return True
