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
from collections.abc import Callable, Iterator
from enum import Enum, auto
from types import CodeType, FrameType
from typing import NamedTuple

from waypost._states import bytecode, scope, variables
from waypost._states.exceptions import ends_loop_on_purpose
from waypost._states.frame_events import followed_codes

# Later logging calls are not looked at, so that they cost nothing.
LOGS_MAX = 32
# Fewer exceptions than this since the last logging call are never taken for a stalled training.
_SKIPS_MIN = 3

# The `id`s of the functions that are followed only until a run has trained.
_candidates: set[int] = set()


class _Meaning(Enum):
    """What a caught exception means for the training."""

    HARMLESS = auto()
    BROKEN_OFF = auto()
    # The training loop goes on, but may have skipped a batch or an epoch.
    SKIPS = auto()
    # It has cut an epoch short, and the loop around the handler may stop or skip the others.
    CUTS_EPOCH = auto()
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


class _Verdict(NamedTuple):
    meaning: _Meaning
    # The loops that were broken off or that may stop, each with the place that the exception left.
    loops: tuple[tuple[_Site, range], ...] = ()

    def has_call(self, stack: tuple[_Site, ...]) -> bool:
        return any(
            one.code is site.code and one.offset in loop
            for site, loop in self.loops
            for one in stack
        )


_HARMLESS = _Verdict(_Meaning.HARMLESS)


class _Suspicion:
    """A training loop that may be about to stop for an exception that it has caught."""

    def __init__(self, case: object, verdict: _Verdict, on_survival: Callable[[], None]) -> None:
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
        if self.passes > 1 and self.verdict.meaning is not _Meaning.CUTS_EPOCH:
            self._on_survival()


class _PassCounter(NamedTuple):
    """Follows the loops of one frame, between a handler and the training loop."""

    suspicion: _Suspicion
    site: _Site
    loops: list[range]
    is_outermost: bool

    def on_jump(self, source: int, target: int) -> bool:
        is_inside = any(target in loop for loop in self.loops)
        starts = (loop.start for loop in bytecode.listing_of(self.site.code).loops)
        if not is_inside and target in starts:
            self.on_leave()
            return False
        if self.suspicion.is_open and target <= self.site.offset < source:
            self.suspicion.count_pass()
        return self.suspicion.is_open

    def on_leave(self) -> None:
        if self.is_outermost:
            self.suspicion.is_open = False


def _functions_in(code: CodeType) -> Iterator[CodeType]:
    """Yields the plain functions that this code defines, at any depth, and that may catch."""
    for one in code.co_consts:
        if isinstance(one, CodeType):
            if getattr(one, "co_exceptiontable", True) and not one.co_flags & bytecode.GENERATOR:
                yield one
            yield from _functions_in(one)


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


def _count_passes(suspicion: _Suspicion, handling: FrameType, here: _Site) -> None:
    """Follows each loop from the handler out to the training loop that may stop."""
    outermost = suspicion.verdict.loops[0][0].code
    frame: FrameType | None = handling
    for site in (here, *_stack_from(handling.f_back)):
        is_outermost = site.code is outermost
        loops = bytecode.loops_around(site.code, site.offset)
        if is_outermost:
            loops = [loop for _, loop in suspicion.verdict.loops]
        if frame and loops:
            scope.events.follow_jumps(frame, _PassCounter(suspicion, site, loops, is_outermost))
        if is_outermost or frame is None:
            break
        frame = frame.f_back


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
        # The first batch may raise before any logging call has shown where the training is.
        for site in self._start:
            is_own = "-packages" not in site.code.co_filename
            for code in _functions_in(site.code) if is_own else ():
                if id(code) not in followed_codes:
                    followed_codes[id(code)] = code
                    _candidates.add(id(code))
        # How often each chain of calls has logged, among the calls that were looked at.
        self._counts: Counter[tuple[tuple[int, int], ...]] = Counter()
        # Programs catch the same exception many times, and judging it takes long.
        self._verdicts: dict[object, _Verdict] = {}
        # What the run's error has broken off, and which calls had logged if it had trained by then.
        self._broken = _HARMLESS
        self._logged_before: set[tuple[int, int]] = set()
        self._suspicion: _Suspicion | None = None
        # The exceptions that were suspected once, and after which the training logged on.
        self._survived: set[object] = set()
        # The exceptions that the training loop has caught since the last logging call, and the most
        # that it has caught between two calls.
        self.skips = 0
        self._skips_survived = 0

    def _follow(self, stack: tuple[_Site, ...]) -> None:
        self._frames.update(site.frame for site in stack)
        followed_codes.update((id(site.code), site.code) for site in stack)
        _candidates.difference_update(id(site.code) for site in stack)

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
        return self._suspicion is not None

    @property
    def has_stalled(self) -> bool:
        """Whether the training loop now only catches exceptions, as after some errors of a GPU."""
        return self.skips >= max(_SKIPS_MIN, 2 * self._skips_survived + 1) and self.has_trained

    def note_error(self) -> None:
        """The run has an error from now on, unless its training goes on."""
        if self.has_trained and not self._logged_before:
            self._logged_before = {call for chain in self._counts for call in chain}

    def forget_error(self) -> None:
        self._suspect(None)
        self._broken, self._logged_before = _HARMLESS, set()

    def _suspect(self, suspicion: _Suspicion | None) -> None:
        if self._suspicion:
            self._suspicion.is_open = False
        self._suspicion = suspicion

    def add_log(self, caller: FrameType) -> bool:
        """Notes a logging call, and returns whether it shows that the training goes on.

        For that the same chain of calls must have logged before. A loop of summaries does so too,
        so the call must also be one of the training's. While the loop `may_stop`, it must be in a
        later pass, because the rest of the last pass may log."""
        # Waypost's own layers catch their errors, and that says nothing about the training.
        while caller.f_back and caller.f_globals.get("__package__") in ("waypost", "comet_ml"):
            caller = caller.f_back
        stack = _stack_from(caller)
        self._skips_survived, self.skips = max(self._skips_survived, self.skips), 0
        if self.wants_logs:
            self._logs.append(stack)
            self._follow(stack)
            self._verdicts.clear()
        chain = _chain_of(stack)
        self._counts[chain] += 1
        if self._counts[chain] < 2:
            return False
        while _candidates:
            followed_codes.pop(_candidates.pop(), None)
        is_in_loop = self._broken.has_call(stack)
        if (suspicion := self._suspicion) is None or not suspicion.is_open:
            return is_in_loop or not self._logged_before or self._has_logged_before(stack)
        if has_gone_on := is_in_loop and suspicion.passes > 0:
            self._survived.add(suspicion.case)
        return has_gone_on

    def _has_logged_before(self, stack: tuple[_Site, ...]) -> bool:
        """Compares the calls up to the first loop, since summaries may use the same helper."""
        for site in stack:
            if (id(site.code), site.offset) not in self._logged_before:
                return False
            if bytecode.loops_around(site.code, site.offset):
                break
        return True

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

    def may_train_in(self, frame: FrameType) -> bool:
        """Whether the run has yet to train, and this function is in a file that started it."""
        file = frame.f_code.co_filename
        return not self.has_trained and any(one.code.co_filename == file for one in self._start)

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

    def is_broken_off(
        self, error: BaseException, frame: FrameType, handler: int, on_survival: Callable[[], None]
    ) -> bool:
        """Whether the block of `frame` that has this handler may have ended the run's training.

        `on_survival` is called if the training loop then goes on after all. This is called for
        every exception that the program handles, and is quick for most.
        """
        if not (left := _left_by(error)):
            return False
        case = (handler, type(error), *_chain_of(tuple(left)))
        verdict = self._verdicts.get(case) or self._judge(error, frame, handler, left)
        if verdict.meaning is _Meaning.BROKEN_OFF:
            self._suspect(None)
            self._broken = verdict
            return True
        self._verdicts[case] = verdict
        if verdict.meaning is _Meaning.SKIPS:
            self.skips += 1
            return self.has_stalled
        if verdict.meaning is _Meaning.HARMLESS or (
            verdict.meaning is _Meaning.SETS_FLAG and case in self._survived
        ):
            return False
        self._broken = verdict
        self._suspect(suspicion := _Suspicion(case, verdict, on_survival))
        _count_passes(suspicion, frame, left[0])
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
        """Whether other code has counted the run's steps, and this loop cannot advance them.

        A loop that has logged far more often than that code may be the training after a warm-up."""
        counting = [stack for stack in self._logs if self._counts_steps(stack)]
        inside = [
            stack
            for stack in self._logs
            if any(one.code is site.code and one.offset in loop for one in stack)
        ]
        if not counting or set(counting) & set(inside) or len(inside) > 2 * len(counting):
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
            return _HARMLESS
        # Programs cancel a task that logs on the side when their training is done.
        if "Cancel" in type(error).__name__ and not self._holds_all_training(here, handler):
            return _HARMLESS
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
            return _Verdict(_Meaning.BROKEN_OFF)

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
                return _HARMLESS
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
        return _Verdict(_Meaning.BROKEN_OFF, tuple(broken)) if is_broken_off else _HARMLESS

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
            stopping = tuple((site, loop) for loop in loops)
            runs_on = all(bytecode.runs_until_exhausted(site.code, loop) for loop in loops)
            if is_epoch_broken and (flags.names or not runs_on):
                return _Verdict(_Meaning.CUTS_EPOCH, stopping)
            names = flags.names if site == here else flags.shared
            if site == receiver:
                names = names | bytecode.names_assigned_after(site.code, site.offset)
            if any(
                test.names & names or (site == receiver and site.offset in test.offsets)
                for test in variables.exit_conditions(site.code, loops)
            ):
                meaning = _Meaning.MAY_STOP if flags.accumulate else _Meaning.SETS_FLAG
                return _Verdict(meaning, stopping)
        is_training = any(
            not self._is_side_work(site, loop) for site, loops in around.items() for loop in loops
        )
        return _Verdict(_Meaning.SKIPS) if is_training else _HARMLESS
