"""Notices caught exceptions that cost a run its training while its logging goes on as usual.

`setbacks` takes a further logging call for progress. That is wrong where the epochs log their means
although every batch was skipped, and where a crashed loop's losses are logged afterwards. So this
module follows the code that `training_code` recognises, until that completes a pass again.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import NamedTuple

from waypost import _native
from waypost._states import bytecode, scope, training_code
from waypost._states.call_sites import LOGS_MAX, CallSites, Loop, Site, Stack, chain_of, left_by
from waypost._states.exceptions import ends_loop_on_purpose, name_and_place, traceback_of
from waypost._states.training_code import Evidence, evidence_in

# Fewer failures in a row than this are only bad batches.
SKIPS_MIN = 3


class _Loss(NamedTuple):
    """What an exception has cost: one pass of a loop, or else a whole loop or call."""

    is_one_pass: bool
    # Whether the loop of that pass is in the caller of the function that caught the exception.
    is_in_caller: bool = False


@dataclass
class _Streak:
    """The exceptions that one handler has caught since the work last succeeded."""

    count: int = 0
    # The loops around the handler, out to the start of the run.
    loops: tuple[Loop, ...] = ()
    # The name and place, and the traceback, once the run is in doubt.
    blamed: tuple[str, str] | None = None
    # Whether the work has succeeded since, or another streak has taken this one's place.
    is_over: bool = False
    # Whether the call that ran the innermost loop has ended.
    is_left: bool = False


class _PassListener:
    """Ends a streak when one of a frame's loops makes a whole pass without a new exception."""

    def __init__(self, streak: _Streak, site: Site, loops: list[range], is_innermost: bool) -> None:
        self._streak = streak
        self._site = site
        self._loops = loops
        self._is_innermost = is_innermost
        # The streak's count at the last jump back to each place.
        self._counts: dict[int, int] = {}

    def on_jump(self, source: int, target: int) -> bool:
        starts = (loop.start for loop in bytecode.listing_of(self._site.code).loops)
        if target in starts and not any(target in loop for loop in self._loops):
            self.on_leave()
            return False
        if target <= self._site.offset < source:
            self._streak.is_over |= self._counts.get(target) == self._streak.count
            self._counts[target] = self._streak.count
        return not self._streak.is_over

    def on_leave(self) -> None:
        self._streak.is_left |= self._is_innermost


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


def _is_retry(here: Site, loop: range) -> bool:
    """Whether the loop ends as soon as the failed work succeeds."""
    listing = bytecode.listing_of(here.code)
    failed = max(at for at in listing.instructions if at <= here.offset)
    inside = {at: targets if at in loop else [] for at, targets in listing.successors.items()}
    return bool(inside[failed]) and loop.start not in bytecode.reachable(inside, failed)


def _frames_from(frame: FrameType | None, here: Site) -> Iterator[tuple[FrameType, Site]]:
    while frame is not None and not scope.calls_users_code(frame):
        yield frame, here if here.is_in(frame) else Site(id(frame), frame.f_code, frame.f_lasti)
        frame = frame.f_back


class LostTraining:
    """The training that one run's caught exceptions have left undone."""

    def __init__(self, sites: CallSites) -> None:
        self._sites = sites
        # Programs catch the same exception many times, and judging it takes long.
        self._losses: dict[object, tuple[CodeType, _Loss | None]] = {}
        self._streaks: dict[tuple[int, int], _Streak] = {}
        # How many more logging calls are looked at, to see whether another loop trains.
        self.logs_wanted = 0

    @property
    def doubt(self) -> tuple[str, str] | None:
        """What was seen and its traceback, if the training may not have been done."""
        streaks = list(self._streaks.values())
        return next((one.blamed for one in streaks if one.blamed and not one.is_over), None)

    def forget(self) -> None:
        while self._streaks:
            self._streaks.popitem()[1].is_over = True
        self.logs_wanted = 0

    def _judge(self, left: list[Site], handler: int, caller: Site | None) -> _Loss | None:
        here, *inner = left
        own = [site for site in inner if _native.is_programs_own(site.code)]
        loops = self._sites.loops_after_start(here)
        going_on = [loop for loop in loops if bytecode.goes_on_after(here.code, loop, handler)]
        broken = [(here, loop) for loop in loops if loop not in going_on]
        broken += [(site, loop) for site in own for loop in self._sites.loops_after_start(site)]
        if (
            (resumes := bytecode.resumes_after(here.code, handler)) is None
            or training_code.has_fallback(here.code, handler)
            or any(loop in self._sites.training_loops(site) for site, loop in broken)
            or training_code.is_side_work(here.code, loops)
            or any(training_code.is_side_work(site.code) for site in own[:1])
        ):
            return None
        called = training_code.evidence_of_calls(site.code for site in own)
        for site, loop in broken:
            within = training_code.evidence_of_calls(one.code for one in own if one != site)
            trains = evidence_in(site.code, loop) or (site == here and within)
            if trains and not training_code.is_side_work(site.code, [loop]):
                return _Loss(is_one_pass=False)
        if going_on:
            loop = min(going_on, key=len)
            is_lost = _evidence_lost(here, handler, loop, called) and not _is_retry(here, loop)
            return _Loss(is_one_pass=True) if is_lost else None
        lost = _evidence_lost(here, handler, None, called)
        if caller and (around := self._sites.loops_after_start(caller)):
            loop, line = min(around, key=len), training_code.line_around(caller.code, caller.offset)
            lost = lost if resumes else max(lost, evidence_in(caller.code, line))
            before = evidence_in(caller.code, range(loop.start, line.start))
            is_lost = lost > before and not training_code.is_side_work(caller.code, around)
            return _Loss(is_one_pass=True, is_in_caller=True) if is_lost else None
        is_lost = lost >= Evidence.COMPUTES_LOSS and not self._sites.has_trained
        return _Loss(is_one_pass=False) if is_lost else None

    def add_exception(self, error: BaseException, frame: FrameType, handler: int) -> None:
        """Is for the moment at which the exception reaches this handler in `frame`."""
        if not (left := left_by(error)):
            return
        back = frame.f_back
        caller = Site(id(back), back.f_code, back.f_lasti) if back else None
        case = (
            handler,
            self._sites.has_trained,
            chain_of((*left, caller) if caller else tuple(left)),
        )
        if (known := self._losses.get(case)) is None:
            known = self._losses[case] = frame.f_code, self._judge(left, handler, caller)
        if (loss := known[1]) is None or ends_loop_on_purpose(error):
            return
        place = id(frame.f_code), handler
        streak = self._streaks.get(place)
        if streak is None or streak.is_over or streak.is_left:
            if streak:
                streak.is_over = True
            streak = self._streaks[place] = _Streak()
        streak.count += 1
        frames = list(_frames_from(back if loss.is_in_caller else frame, left[0]))
        if streak.count == 1:
            self._listen(streak, frames[:1], is_innermost=True)
        # Following a frame is slow on old Pythons, so the outer ones wait until there is a doubt.
        if streak.count == (SKIPS_MIN if loss.is_one_pass else 1):
            self._listen(streak, frames[1:], is_innermost=False)
            seen = (
                "the training caught {} in each of its last passes"
                if loss.is_one_pass
                else "{} broke off work that may have been training"
            )
            streak.blamed = seen.format(name_and_place(error)), traceback_of(error)
            self.logs_wanted = LOGS_MAX

    def _listen(
        self, streak: _Streak, frames: list[tuple[FrameType, Site]], is_innermost: bool
    ) -> None:
        for frame, site in frames:
            if loops := self._sites.loops_after_start(site):
                streak.loops += tuple((site, loop) for loop in loops)
                scope.events.follow_jumps(frame, _PassListener(streak, site, loops, is_innermost))

    def add_log(self, stack: Stack) -> None:
        """A loop that trains and logs settles the doubts that arose outside it."""
        if not self.logs_wanted:
            return
        self.logs_wanted = self.logs_wanted - 1 if self.doubt else 0
        loops = [(site, loop) for site in stack for loop in self._sites.loops_after_start(site)]
        for streak in list(self._streaks.values()):
            known = {(id(site.code), loop) for site, loop in streak.loops}
            streak.is_over |= all(
                (id(site.code), loop) not in known for site, loop in loops
            ) and not all(training_code.may_replay(site.code, loop) for site, loop in loops)
