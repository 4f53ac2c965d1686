"""Finds a run's training loop, to tell whether an exception or a signal has cut it short.

Each run remembers the call stacks of its start, of its first logging calls, and of the first from
each new place. A training loop is a loop that does not hold the start, and that holds one of those
calls or uses the variable to which the run was assigned. `verdicts` says what a caught exception
means for such a loop.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import NamedTuple

from waypost._states import bytecode, scope, variables
from waypost._states.frame_events import followed_codes

# Later logging calls are looked at only if they come from a new place, so that they cost little.
LOGS_MAX = 32
_STACKS_MAX = 512


class Site(NamedTuple):
    """A call in progress. It holds the frame's `id`, as the frame would keep its locals alive."""

    frame: int
    code: CodeType
    offset: int

    def is_in(self, frame: FrameType) -> bool:
        return self.frame == id(frame) and self.code is frame.f_code


Stack = tuple[Site, ...]
# A loop, with the place in it that an exception has left.
Loop = tuple[Site, range]


def is_inside(stack: Stack, loops: Iterable[Loop]) -> bool:
    """Whether one of the calls is made from one of the loops."""
    return any(one.code is at.code and one.offset in loop for at, loop in loops for one in stack)


def stack_from(frame: FrameType | None) -> Stack:
    """Returns the calls from `frame` outwards, as far as the program's own code goes."""
    sites = []
    while frame is not None and not scope.calls_users_code(frame):
        sites.append(Site(id(frame), frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return tuple(sites)


def left_by(error: BaseException) -> list[Site]:
    """Returns the places that an exception has left so far, from the outermost."""
    sites = []
    entry = error.__traceback__
    while entry is not None:
        sites.append(Site(id(entry.tb_frame), entry.tb_frame.f_code, entry.tb_lasti))
        entry = entry.tb_next
    return sites


def chain_of(stack: Stack) -> tuple[tuple[int, int], ...]:
    """Returns what two stacks share if they are the same calls, made at different times."""
    return tuple((id(site.code), site.offset) for site in stack)


class CallSites:
    """Where one run was started and logged to."""

    def __init__(self, starter: FrameType) -> None:
        self._start = stack_from(starter)
        # The stacks of the logging calls that were looked at.
        self.logs: list[Stack] = []
        self._frames: set[int] = set()
        self._follow(self._start)
        # How often each chain of calls has logged, among the calls that were looked at.
        self._counts: Counter[tuple[tuple[int, int], ...]] = Counter()

    def _follow(self, stack: Stack) -> None:
        self._frames.update(site.frame for site in stack)
        followed_codes.update((id(site.code), site.code) for site in stack)

    @property
    def has_trained(self) -> bool:
        """Whether a logging call has repeated, as it does in training and not for a summary."""
        return any(count > 1 for count in self._counts.values())

    @property
    def repeated_logs(self) -> list[Stack]:
        """The stacks of those logging calls that have repeated."""
        return [stack for stack in self.logs if self.has_repeated(stack)]

    def has_repeated(self, stack: Stack) -> bool:
        return self._counts[chain_of(stack)] > 1

    def has_logged_most(self, task: CodeType) -> bool:
        """Whether the threads that run this function have made most of the logging calls."""
        counts = list(self._counts.items())
        own = sum(count for chain, count in counts if chain and chain[-1][0] == id(task))
        return own > 1 and 2 * own > sum(count for _, count in counts)

    def calls_so_far(self) -> set[tuple[int, int]]:
        """Returns each call that has led to a logging call, in the form of `chain_of`."""
        return {call for chain in self._counts for call in chain}

    def add_log(self, caller: FrameType) -> Stack:
        """Notes a logging call, and returns its stack."""
        # Waypost's own layers catch their errors, and that says nothing about the training.
        while caller.f_back and caller.f_globals.get("__package__") in ("waypost", "comet_ml"):
            caller = caller.f_back
        stack = stack_from(caller)
        is_new = not self._counts[chain_of(stack)]
        if len(self.logs) < (_STACKS_MAX if is_new else LOGS_MAX):
            self.logs.append(stack)
            self._follow(stack)
        self._counts[chain_of(stack)] += 1
        return stack

    def _variables(self) -> set[str]:
        """Returns the names to which the run was assigned at its start."""
        return {
            name
            for one in self._start
            for name in bytecode.names_assigned_after(one.code, one.offset)
        }

    def takes_run(self, code: CodeType) -> bool:
        """Whether the function has a parameter of such a name, so that `uses` finds all uses."""
        return not self._variables().isdisjoint(code.co_varnames[: code.co_argcount])

    def uses(self, site: Site) -> list[int]:
        """Returns the offsets at which a frame logs to the run, or passes it to other code."""
        # In other files, a variable of the same name may well be something else.
        is_near = any(one.code.co_filename == site.code.co_filename for one in self._start)
        return [one.offset for stack in self.logs for one in stack if one[:2] == site[:2]] + [
            use.offset
            for use in bytecode.uses_of(site.code, self._variables())
            if use.attribute in variables.LOGGING_METHODS
            or (is_near and use.is_variable and use.attribute is None)
        ]

    def loops_after_start(self, site: Site) -> list[range]:
        """Returns the loops around this place that do not hold the start of the run."""
        starts = [one.offset for one in self._start if one[:2] == site[:2]]
        loops = bytecode.loops_around(site.code, site.offset)
        return [loop for loop in loops if not any(offset in loop for offset in starts)]

    def training_loops(self, site: Site) -> list[range]:
        loops = self.loops_after_start(site)
        return [loop for loop in loops if any(offset in loop for offset in self.uses(site))]

    def has_frame(self, frame: FrameType) -> bool:
        """Whether the frame may have led to the start or to a logging call."""
        return id(frame) in self._frames

    def may_train_in(self, frame: FrameType) -> bool:
        """Whether the run has yet to train, and this function is in a file that started it."""
        file = frame.f_code.co_filename
        return not self.has_trained and any(one.code.co_filename == file for one in self._start)

    def is_in_training(self, place: FrameType | BaseException) -> bool:
        """Whether this frame is running inside a training loop, or this exception came from one."""
        sites = stack_from(place) if isinstance(place, FrameType) else left_by(place)
        return any(map(self.training_loops, sites))

    def runs_to_the_end(self, frame: FrameType) -> bool:
        """Whether only an exception can cut short the training that `frame` is a part of.

        That holds for `for` loops without `break` or `return`, of which the outermost is over a
        `range`, unless a branch after them decides on further work with the run."""
        outermost = None
        for site in stack_from(frame):
            loops = sorted(self.training_loops(site), key=len)
            if not all(bytecode.runs_until_exhausted(site.code, loop) for loop in loops):
                return False
            outermost = (site.code, loops[-1]) if loops else outermost
            after = range(loops[-1].stop if loops else site.offset, max([0, *self.uses(site)]))
            if outermost and any(one.offset in after for one in bytecode.branches_of(site.code)):
                return False
        return outermost is not None and bytecode.is_over_range(*outermost)

    def is_started_lazily(self) -> bool:
        """Whether the run was started in the first pass of its own training loop.

        A logging call then repeats although the only loops around it are around the start too.
        """
        return any(not any(map(self.training_loops, stack)) for stack in set(self.repeated_logs))

    def is_before_next_start(self, error: BaseException) -> bool:
        """Whether the error came in the next pass of a loop of trials, before that pass's start."""
        entry = error.__traceback__
        if entry is None or not self.logs:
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
