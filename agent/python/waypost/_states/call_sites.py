"""Finds a run's training loop, to tell whether an exception or a signal has cut it short.

`except Exception` around a whole trial hides a crash, while the same clause around one batch or an
optional import does not. The difference is where the block stands to the calls that start the run
and log to it. So each run remembers the call stacks of its start and of its first logging calls.
A training loop is a loop that does not hold the start, and that holds one of those calls or uses
the variable to which the run was assigned. If the training counts steps, a loop that does not is
only side work.
"""

from __future__ import annotations

from collections import Counter
from enum import Enum, auto
from types import CodeType, FrameType
from typing import NamedTuple

from waypost._states import bytecode, scope, variables
from waypost._states.exceptions import ends_loop_on_purpose
from waypost._states.frame_events import followed_codes

# Later logging calls are not looked at, so that they cost nothing.
LOGS_MAX = 32


class _Verdict(Enum):
    """What a caught exception means for the training."""

    HARMLESS = auto()
    BROKEN_OFF = auto()
    # The loop around the handler may stop for it, this time or any other.
    MAY_STOP = auto()
    # It sets a flag that the loop tests. If the training survives that once, it always will.
    SETS_FLAG = auto()


class _Site(NamedTuple):
    """A call in progress. It holds the frame's `id`, as the frame would keep its locals alive."""

    frame: int
    code: CodeType
    offset: int

    def is_in(self, frame: FrameType) -> bool:
        return self.frame == id(frame) and self.code is frame.f_code


def _stack_from(frame: FrameType | None) -> tuple[_Site, ...]:
    """Returns the calls from `frame` outwards, as far as the program's own code goes."""
    sites = []
    while frame is not None and not scope.calls_users_code(frame):
        sites.append(_Site(id(frame), frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return tuple(sites)


def _left_by(error: BaseException) -> list[_Site]:
    """Returns the places that an exception has left so far, from the outermost."""
    sites = []
    entry = error.__traceback__
    while entry is not None:
        sites.append(_Site(id(entry.tb_frame), entry.tb_frame.f_code, entry.tb_lasti))
        entry = entry.tb_next
    return sites


def _chain_of(stack: tuple[_Site, ...]) -> tuple[tuple[int, int], ...]:
    """Returns what two stacks share if they are the same calls, made at different times."""
    return tuple((id(site.code), site.offset) for site in stack)


class CallSites:
    """Where one run was started and logged to.

    The methods that take an `error` are for the moment at which it reaches a handler or leaves a
    frame, when the first entry of its traceback is that frame.
    """

    def __init__(self, starter: FrameType, is_first_rank: bool) -> None:
        self._is_first_rank = is_first_rank
        self._start = _stack_from(starter)
        self._logs: list[tuple[_Site, ...]] = []
        self._frames: set[int] = set()
        self._follow(self._start)
        # How often each chain of calls has logged, among the calls that were looked at.
        self._counts: Counter[tuple[tuple[int, int], ...]] = Counter()
        # Programs catch the same exception many times, and judging it takes long.
        self._verdicts: dict[object, _Verdict] = {}
        # The exception for which the training may be about to stop, and what has logged since.
        self._pending: object = None
        self._logged_since: set[object] = set()
        # The exceptions that were pending once, and after which the training went on.
        self._survived: set[object] = set()

    def _follow(self, stack: tuple[_Site, ...]) -> None:
        self._frames.update(site.frame for site in stack)
        followed_codes.update((id(site.code), site.code) for site in stack)

    @property
    def wants_logs(self) -> bool:
        return len(self._logs) < LOGS_MAX

    @property
    def has_trained(self) -> bool:
        """Whether a logging call has repeated, as it does in training and not for a summary."""
        return any(count > 1 for count in self._counts.values())

    @property
    def may_stop(self) -> bool:
        """Whether the training loop may be about to stop for an exception that it has caught."""
        return self._pending is not None

    def add_log(self, caller: FrameType) -> bool:
        """Notes a logging call, and returns whether the same chain of calls has logged before.

        While the loop `may_stop`, it must have done so since the exception, because the rest of
        the loop's last pass may log too."""
        # Waypost's own layers catch their errors, and that says nothing about the training.
        while caller.f_back and caller.f_globals.get("__package__") in ("waypost", "comet_ml"):
            caller = caller.f_back
        stack = _stack_from(caller)
        if self.wants_logs:
            self._logs.append(stack)
            self._follow(stack)
            self._verdicts.clear()
        chain = _chain_of(stack)
        self._counts[chain] += 1
        if self.may_stop and chain not in self._logged_since:
            self._logged_since.add(chain)
            return False
        self._survived.add(self._pending)
        self._pending = None
        return self._counts[chain] > 1

    def _uses(self, site: _Site) -> list[int]:
        """Returns the offsets at which a frame logs to the run, or passes it to other code."""
        names = {
            name
            for one in self._start
            for name in bytecode.names_assigned_after(one.code, one.offset)
        }
        # In other files, a variable of the same name may well be something else.
        is_near = any(one.code.co_filename == site.code.co_filename for one in self._start)
        return [one.offset for stack in self._logs for one in stack if one[:2] == site[:2]] + [
            use.offset
            for use in bytecode.uses_of(site.code, names)
            if use.attribute in variables.LOGGING_METHODS
            or (is_near and use.is_variable and use.attribute is None)
        ]

    def _training_loops(self, site: _Site) -> list[range]:
        starts = [one.offset for one in self._start if one[:2] == site[:2]]
        return [
            loop
            for loop in bytecode.loops_around(site.code, site.offset)
            if not any(offset in loop for offset in starts)
            and any(offset in loop for offset in self._uses(site))
        ]

    def has_frame(self, frame: FrameType) -> bool:
        """Whether the frame may have led to the start or to a logging call."""
        return id(frame) in self._frames

    def is_in_training(self, place: FrameType | BaseException) -> bool:
        """Whether this frame is running inside a training loop, or this exception came from one."""
        sites = _stack_from(place) if isinstance(place, FrameType) else _left_by(place)
        return any(map(self._training_loops, sites))

    def runs_to_the_end(self, frame: FrameType) -> bool:
        """Whether only an exception can cut short the training that `frame` is a part of.

        That holds for `for` loops without `break` or `return`, of which the outermost is over a
        `range`, unless a branch after them decides on further work with the run."""
        outermost = None
        for site in _stack_from(frame):
            loops = sorted(self._training_loops(site), key=len)
            if not all(bytecode.runs_until_exhausted(site.code, loop) for loop in loops):
                return False
            outermost = (site.code, loops[-1]) if loops else outermost
            after = range(loops[-1].stop if loops else site.offset, max([0, *self._uses(site)]))
            if outermost and any(one.offset in after for one in bytecode.branches_of(site.code)):
                return False
        return outermost is not None and bytecode.is_over_range(*outermost)

    def is_started_lazily(self) -> bool:
        """Whether the run was started in the first pass of its own training loop.

        A logging call then repeats although the only loops around it are around the start too.
        """
        return any(
            self._counts[_chain_of(stack)] > 1 and not any(map(self._training_loops, stack))
            for stack in set(self._logs)
        )

    def is_before_next_start(self, error: BaseException) -> bool:
        """Whether the error came in the next pass of a loop of trials, before that pass's start."""
        entry = error.__traceback__
        if entry is None or not self._logs:
            return False
        for site in self._start:
            if not site.is_in(entry.tb_frame):
                if bytecode.is_conditional(site.code, site.offset, None):
                    return False
                continue
            return any(
                loop.start <= entry.tb_lasti < site.offset
                and not bytecode.is_conditional(site.code, site.offset, loop.start)
                and not self.is_started_lazily()
                for loop in bytecode.loops_around(site.code, site.offset)
            )
        return False

    def is_broken_off(self, error: BaseException, frame: FrameType, handler: int) -> bool:
        """Whether the block of `frame` that has this handler may have ended the run's training.

        This is called for every exception that the program handles, and is quick for most.
        """
        if not self.has_frame(frame) or not (left := _left_by(error)):
            return False
        case = (handler, type(error), *_chain_of(tuple(left)))
        verdict = self._verdicts.get(case) or self._judge(error, frame, handler, left)
        if verdict is _Verdict.BROKEN_OFF:
            return True
        self._verdicts[case] = verdict
        if verdict is _Verdict.HARMLESS or (
            verdict is _Verdict.SETS_FLAG and case in self._survived
        ):
            return False
        self._pending, self._logged_since = case, set()
        return True

    def _counts_steps(self, stack: tuple[_Site, ...]) -> bool:
        """Whether this logging call has repeated, and its step may have changed as it did."""
        if not stack or self._counts[_chain_of(stack)] < 2:
            return False
        code, offset = stack[0].code, stack[0].offset
        names = variables.position_variables(code, offset)
        if names and (loops := bytecode.loops_around(code, offset)):
            return any(names & variables.assigned_in(code, loop) for loop in loops)
        return names is None or bool(names)

    def _is_side_work(self, site: _Site, loop: range) -> bool:
        """Whether other code has counted the run's steps, and this loop cannot advance them."""
        counting = [stack for stack in set(self._logs) if self._counts_steps(stack)]
        if not counting or any(
            one.code is site.code and one.offset in loop for stack in counting for one in stack
        ):
            return False
        assigned = variables.assigned_in(site.code, loop)
        passed = (
            variables.position_variables(site.code, at) for at in self._uses(site) if at in loop
        )
        return all(names is not None and not names & assigned for names in passed)

    def _holds_all_training(self, here: _Site, handler: int) -> bool:
        """Whether a logging call has repeated, and each that has is inside this handler's block."""
        return self.has_trained and all(
            any(
                site[:2] == here[:2] and handler in bytecode.handlers_around(site.code, site.offset)
                for site in stack
            )
            for stack in self._logs
            if self._counts[_chain_of(stack)] > 1
        )

    def _judge(
        self, error: BaseException, frame: FrameType, handler: int, left: list[_Site]
    ) -> _Verdict:
        """`left` has the places that the exception has left, beginning with the one in `frame`."""
        here, inner = left[0], left[1:]
        if ends_loop_on_purpose(error) or self.is_started_lazily():
            return _Verdict.HARMLESS
        # Programs cancel a task that logs on the side when their training is done.
        if "Cancel" in type(error).__name__ and not self._holds_all_training(here, handler):
            return _Verdict.HARMLESS
        loops = self._training_loops(here)
        callers = _stack_from(frame.f_back)
        # The event loop is around every task, so a task's own loop is the training.
        around = {
            site: found
            for site in callers
            if (found := self._training_loops(site))
            and not (loops and "/asyncio/" in site.code.co_filename)
        }
        if isinstance(error, KeyboardInterrupt) and (loops or around):
            return _Verdict.BROKEN_OFF

        def is_in_block(offset: int) -> bool:
            return handler in bytecode.handlers_around(here.code, offset)

        resumes = bytecode.resumes_after(here.code, handler)
        if going_on := [
            loop
            for loop in loops
            if not is_in_block(loop.start)
            and (resumes is None or any(at in loop for at in resumes))
        ]:
            around[here] = going_on
        broken = [(here, loop) for loop in loops if loop not in going_on]
        broken += [(site, loop) for site in inner for loop in self._training_loops(site)]
        is_training_broken = not all(self._is_side_work(*one) for one in broken)
        if around:
            if resumes is None:
                return _Verdict.HARMLESS
            receiver = callers[0] if callers and not resumes else None
            return self._judge_in_loop(here, handler, around, is_training_broken, receiver)
        if broken:
            is_broken_off = is_training_broken
        elif self.has_trained:
            # No loop was running, so the block failed before the training or after it.
            is_broken_off = self._holds_all_training(here, handler)
        else:
            # The other ranks often log nothing, so no later call would show that they recovered.
            is_broken_off = (self._is_first_rank and not isinstance(error, ImportError)) and (
                any(map(is_in_block, self._uses(here))) or any(map(self._uses, inner))
            )
        return _Verdict.BROKEN_OFF if is_broken_off else _Verdict.HARMLESS

    def _judge_in_loop(
        self,
        here: _Site,
        handler: int,
        around: dict[_Site, list[range]],
        is_epoch_broken: bool,
        receiver: _Site | None,
    ) -> _Verdict:
        """Only a batch, an epoch or a side task has failed, unless the loops `around` stop for it.

        `receiver` is the call to which the handler returns a result, if it does."""
        flags = variables.flags_set_by(here.code, handler)
        for site, loops in around.items():
            if all(self._is_side_work(site, loop) for loop in loops):
                continue
            runs_on = all(bytecode.runs_until_exhausted(site.code, loop) for loop in loops)
            if is_epoch_broken and (flags.names or not runs_on):
                return _Verdict.MAY_STOP
            names = flags.names if site == here else flags.shared
            if site == receiver:
                names = names | bytecode.names_assigned_after(site.code, site.offset)
            if any(
                test.names & names or (site == receiver and site.offset in test.offsets)
                for test in variables.exit_conditions(site.code, loops)
            ):
                return _Verdict.MAY_STOP if flags.accumulate else _Verdict.SETS_FLAG
        return _Verdict.HARMLESS
