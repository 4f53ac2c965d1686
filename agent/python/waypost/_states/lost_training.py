"""Notices caught exceptions that cost a run its training while its logging goes on as usual.

`setbacks` takes a further logging call for progress. That is wrong where the epochs log their means
although every batch was skipped, and where a crashed loop's losses are logged afterwards. So this
module follows the code that `training_code` recognises, until that completes a pass again.
"""

from __future__ import annotations

from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

from waypost import _native
from waypost._states import bytecode, scope, training_code, variables
from waypost._states.call_sites import LOGS_MAX, CallSites, Loop, Site, Stack, chain_of, left_by
from waypost._states.exceptions import ends_loop_on_purpose, name_and_place, traceback_of
from waypost._states.training_code import Evidence, evidence_in

# Fewer failures in a row than this are only bad batches.
SKIPS_MIN = 3
# Work under a condition, such as the step after accumulated gradients, comes at least this often.
_PERIOD_MAX = 64


class _LostWork(NamedTuple):
    """What an exception has cost: one pass of a loop, or else a whole loop or call."""

    is_one_pass: bool
    # Whether the loop of that pass is in the caller of the function that caught the exception.
    is_in_caller: bool = False
    # Whether only some passes reach the code that failed.
    is_conditional: bool = False


class _Streak:
    """The exceptions that one handler has caught since the work last succeeded."""

    count: int = 0
    # How many passes without an exception there have been since the last one, and how many there
    # may be before the work counts as having succeeded.
    quiet_passes: int = 0
    quiet_passes_max: int = 0
    # The loops around the handler, out to the start of the run.
    loops: tuple[Loop, ...] = ()
    # What was seen and the traceback, once the run is in doubt.
    doubt: tuple[str, str] | None = None
    # Whether the work has succeeded since, or another streak has taken this one's place.
    is_settled: bool = False
    # Whether the function with the innermost loop has returned.
    has_returned: bool = False


class _PassListener:
    """Counts the whole passes that one frame's loops make without a new exception."""

    def __init__(self, streak: _Streak, site: Site, loops: list[range], is_outer: bool) -> None:
        self._streak = streak
        self._site = site
        self._loops = loops
        self._is_outer = is_outer
        # The streak's count at the last jump back to each place.
        self._counts: dict[int, int] = {}

    def on_jump(self, source: int, target: int) -> bool:
        streak = self._streak
        starts = (loop.start for loop in bytecode.listing_of(self._site.code).loops)
        if target in starts and not any(target in loop for loop in self._loops):
            self.on_leave()
            return False
        if target <= self._site.offset < source:
            if self._counts.get(target) == streak.count:
                streak.quiet_passes += 1
                streak.is_settled |= self._is_outer or streak.quiet_passes > streak.quiet_passes_max
            self._counts[target] = streak.count
        return not streak.is_settled

    def on_leave(self) -> None:
        self._streak.has_returned |= not self._is_outer


def _skipped_by(here: Site, handler: int, loop: range | None) -> set[int]:
    """Returns the offsets of the pass, or else of the call, that the exception has left undone."""
    listing = bytecode.listing_of(here.code)
    first = training_code.line_around(here.code, here.offset).start
    skipped = {at for at in listing.main if at >= first and (loop is None or at in loop)}
    for resume in bytecode.resumes_after(here.code, handler) or ():
        skipped -= bytecode.reachable(listing.successors, resume, loop.start if loop else -1)
    return skipped


def _evidence_lost(here: Site, handler: int, loop: range | None, called: Evidence) -> Evidence:
    """Returns how surely the skipped code trains, if the code that still runs does so less."""
    skipped = _skipped_by(here, handler, loop)
    if not (lost := max(evidence_in(here.code, skipped), called)):
        return lost
    kept = {
        at
        for at in bytecode.listing_of(here.code).main.keys() - skipped
        if (loop is None or at in loop) and handler not in bytecode.handlers_around(here.code, at)
    }
    return lost if lost > evidence_in(here.code, kept) else Evidence.NONE


def _ways_through(here: Site, loop: range) -> tuple[dict[int, list[int]], int]:
    """Returns the control flow within the loop, and the instruction that has failed."""
    listing = bytecode.listing_of(here.code)
    inside = {at: targets if at in loop else [] for at, targets in listing.successors.items()}
    return inside, max(at for at in listing.instructions if at <= here.offset)


def _is_avoidable(here: Site, loop: range) -> bool:
    """Whether a pass may go round the instruction that has failed."""
    inside, failed = _ways_through(here, loop)
    return any(loop.start in inside[at] for at in bytecode.reachable(inside, loop.start, failed))


def _is_retry(here: Site, loop: range) -> bool:
    """Whether the loop ends as soon as the failed work succeeds."""
    inside, failed = _ways_through(here, loop)
    return bool(inside[failed]) and loop.start not in bytecode.reachable(inside, failed)


def _retries_until_success(here: Site, loop: range) -> bool:
    is_for = bytecode.listing_of(here.code).instructions[loop.start].opname == "FOR_ITER"
    has_test = any(variables.exit_conditions(here.code, [loop]))
    return _is_retry(here, loop) and not is_for and not has_test


def _frames_from(frame: FrameType | None, here: Site) -> Iterator[tuple[FrameType, Site]]:
    while frame is not None and not scope.calls_users_code(frame):
        yield frame, here if here.is_in(frame) else Site(id(frame), frame.f_code, frame.f_lasti)
        frame = frame.f_back


class _Catch:
    """One exception at one handler, and what the code around it says about the lost work."""

    def __init__(self, sites: CallSites, left: list[Site], handler: int, needed: Evidence) -> None:
        """`needed` is the least evidence that counts as training."""
        self._sites, self._handler, self._needed = sites, handler, needed
        self._here, *inner = left
        self._own = [site for site in inner if _native.is_programs_own(site.code)]
        self._called = training_code.evidence_of_calls(site.code for site in self._own)
        self._loops = sites.loops_after_start(self._here)
        code = self._here.code
        self._going_on = [one for one in self._loops if bytecode.goes_on_after(code, one, handler)]
        self._broken = [(self._here, loop) for loop in self._loops if loop not in self._going_on]
        self._broken += [
            (site, loop) for site in self._own for loop in sites.loops_after_start(site)
        ]
        self._callee = inner[0].code.co_name if inner else ""

    def lost_work(self, caller: Site | None) -> _LostWork | None:
        if self._is_harmless():
            return None
        if any(self._trains(site, loop) for site, loop in self._broken):
            return _LostWork(is_one_pass=False)
        if self._going_on:
            return self._lost_pass(min(self._going_on, key=len))
        lost = _evidence_lost(self._here, self._handler, None, self._called)
        if caller and (around := self._sites.loops_after_start(caller)):
            return self._lost_pass_of_caller(caller, around, lost)
        is_lost = lost >= Evidence.COMPUTES_LOSS and not self._sites.has_trained
        return _LostWork(is_one_pass=False) if is_lost else None

    def _is_harmless(self) -> bool:
        """A loop that logs is left to `verdicts`, which knows more about it."""
        here = self._here
        return (
            bytecode.resumes_after(here.code, self._handler) is None
            or training_code.has_fallback(here.code, self._handler, here.offset, self._callee)
            or any(_retries_until_success(here, loop) for loop in self._going_on)
            or any(loop in self._sites.training_loops(site) for site, loop in self._broken)
            or training_code.is_side_work(here.code, self._loops)
            or any(training_code.is_side_work(site.code) for site in self._own[:1])
        )

    def _trains(self, site: Site, loop: range) -> bool:
        within = self._own if site == self._here else self._own[self._own.index(site) + 1 :]
        called = training_code.evidence_of_calls(one.code for one in within)
        is_training = max(evidence_in(site.code, loop), called) >= self._needed
        return is_training and not training_code.is_side_work(site.code, [loop])

    def _lost_pass(self, loop: range) -> _LostWork | None:
        here = self._here
        lost = _evidence_lost(here, self._handler, loop, self._called)
        if lost < self._needed or _is_retry(here, loop):
            return None
        return _LostWork(is_one_pass=True, is_conditional=_is_avoidable(here, loop))

    def _lost_pass_of_caller(
        self, caller: Site, loops: list[range], lost: Evidence
    ) -> _LostWork | None:
        """A helper that returns from its handler has lost whatever the caller wanted of it."""
        line = training_code.line_around(caller.code, caller.offset)
        if not bytecode.resumes_after(self._here.code, self._handler):
            lost = max(lost, evidence_in(caller.code, line))
        before = evidence_in(caller.code, range(min(loops, key=len).start, line.start))
        if lost <= before or lost < self._needed or training_code.is_side_work(caller.code, loops):
            return None
        return _LostWork(is_one_pass=True, is_in_caller=True)


class LostTraining:
    """The training that one run's caught exceptions have left undone."""

    def __init__(self, sites: CallSites) -> None:
        self._sites = sites
        # Programs catch the same exception many times, and judging it takes long.
        self._verdicts: dict[object, tuple[CodeType, _LostWork | None]] = {}
        self._streaks: dict[tuple[int, int], _Streak] = {}
        # The length of each handler's last streak that was a doubt.
        self._lengths: dict[tuple[int, int], int] = {}
        # A doubt that has come again and again at the same length, as when each epoch loses its
        # training and completes its validation in the same loop.
        self._recurring: tuple[str, str] | None = None
        # How many more logging calls are looked at, to see whether another loop trains.
        self.logs_wanted = 0

    @property
    def doubt(self) -> tuple[str, str] | None:
        """What was seen and its traceback, if the training may not have been done."""
        doubts = (one.doubt for one in list(self._streaks.values()) if not one.is_settled)
        return next(filter(None, doubts), self._recurring)

    def forget(self) -> None:
        while self._streaks:
            self._streaks.popitem()[1].is_settled = True
        self._recurring, self.logs_wanted = None, 0

    def _judge(self, error: BaseException, frame: FrameType, handler: int) -> _LostWork | None:
        left, back = left_by(error), frame.f_back
        caller = Site(id(back), back.f_code, back.f_lasti) if back else None
        has_trained = self._sites.has_trained
        case = handler, has_trained, type(error), chain_of((*left, caller) if caller else (*left,))
        if (known := self._verdicts.get(case)) is None:
            # After a training that logged, a loss is more likely a part of some report.
            is_after = has_trained and not self._sites.is_in_training(frame)
            needed = Evidence.BACKPROPAGATES if is_after else Evidence.COLLECTS_LOSS
            is_optional = is_after and isinstance(error, ImportError)
            lost = None
            if left and not is_optional:
                lost = _Catch(self._sites, left, handler, needed).lost_work(caller)
            known = self._verdicts[case] = frame.f_code, lost
        return known[1]

    def _streak_at(self, place: tuple[int, int], lost: _LostWork) -> _Streak:
        """Returns the streak that a new exception belongs to. Its exceptions are evenly spaced."""
        streak = self._streaks.get(place)
        is_open = streak is not None and not (streak.is_settled or streak.has_returned)
        if (
            streak
            and is_open
            and (streak.count == 1 or streak.quiet_passes == streak.quiet_passes_max)
        ):
            streak.quiet_passes_max, streak.quiet_passes = streak.quiet_passes, 0
            return streak
        if streak:
            streak.is_settled = True
            if streak.doubt and streak.count >= SKIPS_MIN:
                is_same = self._lengths.get(place) == streak.count
                self._recurring = streak.doubt if is_same else None
                self._lengths[place] = streak.count
        new = _Streak()
        new.quiet_passes_max = _PERIOD_MAX if lost.is_conditional else 0
        self._streaks[place] = new
        return new

    def add_exception(self, error: BaseException, frame: FrameType, handler: int) -> None:
        """Is for the moment at which the exception reaches this handler in `frame`."""
        if (lost := self._judge(error, frame, handler)) is None or ends_loop_on_purpose(error):
            return
        streak = self._streak_at((id(frame.f_code), handler), lost)
        streak.count += 1
        is_doubt = streak.count == (SKIPS_MIN if lost.is_one_pass else 1)
        if streak.count > 1 and not is_doubt:
            return
        here = left_by(error)[0]
        frames = list(_frames_from(frame.f_back if lost.is_in_caller else frame, here))
        if streak.count == 1:
            self._listen(streak, frames[:1], is_outer=False)
        # Following a frame is slow on old Pythons, so the outer ones wait until there is a doubt.
        if is_doubt:
            self._listen(streak, frames[1:], is_outer=True)
            what = (
                "again and again until its loop ended"
                if lost.is_one_pass
                else "from code that trains"
            )
            seen = f"{frame.f_code.co_name} caught {name_and_place(error)} {what}"
            streak.doubt, self.logs_wanted = (seen, traceback_of(error)), LOGS_MAX

    def _listen(
        self, streak: _Streak, frames: list[tuple[FrameType, Site]], is_outer: bool
    ) -> None:
        for frame, site in frames:
            if loops := self._sites.loops_after_start(site):
                streak.loops += tuple((site, loop) for loop in loops)
                scope.events.follow_jumps(frame, _PassListener(streak, site, loops, is_outer))

    def add_log(self, stack: Stack) -> None:
        """A loop that trains and logs settles the doubts that arose outside it."""
        if not self.logs_wanted:
            return
        self.logs_wanted = self.logs_wanted - 1 if self.doubt else 0
        loops = [(site, loop) for site in stack for loop in self._sites.loops_after_start(site)]
        if not any(training_code.trains_and_logs(site.code, loop) for site, loop in loops):
            return
        logging = {(id(site.code), loop) for site, loop in loops}
        for streak in list(self._streaks.values()):
            if logging.isdisjoint((id(site.code), loop) for site, loop in streak.loops):
                streak.is_settled = True
