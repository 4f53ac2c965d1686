"""Judges what one caught exception means for a run's training.

`except Exception` around a whole trial hides a crash, while the same clause around one batch or an
optional import does not. The difference is where the block stands to the loops that `call_sites`
has found. The functions here keep no state, and `setbacks` follows what happens afterwards.
"""

from __future__ import annotations

from enum import Enum, auto
from types import FrameType
from typing import NamedTuple

from waypost._states import bytecode, variables
from waypost._states.call_sites import CallSites, Loop, Site, Stack, is_inside, left_by, stack_from
from waypost._states.exceptions import ends_loop_on_purpose


class Meaning(Enum):
    HARMLESS = auto()
    BROKEN_OFF = auto()
    # It has broken off a loop that may be a second stage of the training, or optional work.
    BREAKS_LATER_LOOP = auto()
    # The training loop goes on, but may have skipped a batch.
    SKIPS = auto()
    # The loop around the handler may stop for it, or have no pass left to make up for it.
    MAY_STOP = auto()


class Verdict(NamedTuple):
    meaning: Meaning
    # The loops that were broken off, or that skip or may stop.
    loops: tuple[Loop, ...] = ()
    # Whether the handler sets a flag that the loop tests, and so has the same effect each time.
    sets_flag: bool = False
    # Whether an inner loop that logs was cut short, such as that of an epoch, a fold or a stage.
    cuts_epoch: bool = False


_HARMLESS = Verdict(Meaning.HARMLESS)


def counts_steps(stack: Stack) -> bool:
    """Whether the step of this logging call may have changed as the call repeated."""
    code, offset = stack[0].code, stack[0].offset
    names = variables.position_variables(code, offset)
    if names and (loops := bytecode.loops_around(code, offset)):
        return any(names & variables.assigned_in(code, loop) for loop in loops)
    return names is None or bool(names)


def _logs_steps(sites: CallSites, site: Site, loop: range | None) -> bool:
    """Whether the loop, or else the whole function, has a logging call whose step may change."""
    code = site.code
    calls = set(sites.uses(site)) & variables.logging_calls(code)
    passed = (variables.position_variables(code, at) for at in calls if not loop or at in loop)
    return any(
        names is None or (names & variables.assigned_in(code, loop) if loop else names)
        for names in passed
    )


def _is_training(sites: CallSites, broken: list[Loop], inner: list[Site], root: Site) -> bool:
    """Whether these loops, which were broken off, are the training beyond doubt.

    They are if they count steps, or if no other loop has logged in the thread that began at
    `root`. `inner` has the places in the functions that they had called."""
    repeated = [stack for stack in set(sites.repeated_logs) if stack]
    inside = [stack for stack in repeated if is_inside(stack, broken)]
    return (
        all(stack in inside or stack[-1].code is not root.code for stack in repeated)
        or any(map(counts_steps, inside))
        or any(_logs_steps(sites, site, loop) for site, loop in broken)
        or any(_logs_steps(sites, site, None) for site in inner if not sites.training_loops(site))
    )


def _holds_all_training(sites: CallSites, here: Site, handler: int) -> bool:
    """Whether a logging call has repeated, and each that has is inside this handler's block."""
    return sites.has_trained and all(
        any(
            site[:2] == here[:2] and handler in bytecode.handlers_around(site.code, site.offset)
            for site in stack
        )
        for stack in sites.repeated_logs
    )


def judge(
    sites: CallSites, error: BaseException, frame: FrameType, handler: int, is_first_rank: bool
) -> Verdict:
    """Is for the moment at which the exception reaches this handler in `frame`."""
    here, *inner = left_by(error)
    if ends_loop_on_purpose(error) or sites.is_started_lazily():
        return _HARMLESS
    # Programs cancel a task that logs on the side when their training is done.
    if "Cancel" in type(error).__name__ and not _holds_all_training(sites, here, handler):
        return _HARMLESS
    loops = sites.training_loops(here)
    callers = stack_from(frame.f_back)
    # The event loop is around every task, so a task's own loop is the training.
    around = {
        site: found
        for site in callers
        if (found := sites.training_loops(site))
        and not (loops and "/asyncio/" in site.code.co_filename)
    }
    if isinstance(error, KeyboardInterrupt) and (loops or around):
        return Verdict(Meaning.BROKEN_OFF)

    def is_in_block(offset: int) -> bool:
        return handler in bytecode.handlers_around(here.code, offset)

    resumes = bytecode.resumes_after(here.code, handler)
    if going_on := [
        loop
        for loop in loops
        if not is_in_block(loop.start) and (resumes is None or any(at in loop for at in resumes))
    ]:
        around[here] = going_on
    broken = [(here, loop) for loop in loops if loop not in going_on]
    broken += [(site, loop) for site in inner for loop in sites.training_loops(site)]
    if around:
        if resumes is None:
            return _HARMLESS
        receiver = callers[0] if callers and not resumes else None
        return _judge_in_loop(here, handler, around, bool(broken), receiver)
    if broken:
        is_training = _is_training(sites, broken, inner, (here, *callers)[-1])
        meaning = Meaning.BROKEN_OFF if is_training else Meaning.BREAKS_LATER_LOOP
        return Verdict(meaning, tuple(broken))
    if sites.has_trained:
        # No known loop was running, so the block failed before the training or after it.
        is_broken_off = _holds_all_training(sites, here, handler)
        if not is_broken_off and any(map(is_in_block, sites.uses(here))):
            # A function that was given the run may log to it under any name.
            unseen = tuple(
                (site, loop)
                for site in inner
                for loop in bytecode.loops_around(site.code, site.offset)
                if any(at in loop for at in variables.logging_calls(site.code))
            )
            return Verdict(Meaning.BREAKS_LATER_LOOP, unseen) if unseen else _HARMLESS
    else:
        # The other ranks often log nothing, so no later call would show that they recovered.
        is_broken_off = (is_first_rank and not isinstance(error, ImportError)) and (
            any(map(is_in_block, sites.uses(here))) or any(map(sites.uses, inner))
        )
    return Verdict(Meaning.BROKEN_OFF) if is_broken_off else _HARMLESS


def _judge_in_loop(
    here: Site,
    handler: int,
    around: dict[Site, list[range]],
    cuts_epoch: bool,
    receiver: Site | None,
) -> Verdict:
    """Only a batch, an epoch or a side task has failed, unless the loops `around` stop for it.

    `receiver` is the call to which the handler returns a result, if it does."""
    flags = variables.flags_set_by(here.code, handler)
    for site, loops in around.items():
        names = flags.names if site == here else flags.shared
        if site == receiver:
            names = names | bytecode.names_assigned_after(site.code, site.offset)
        is_tested = any(
            test.names & names or (site == receiver and site.offset in test.offsets)
            for test in variables.exit_conditions(site.code, loops)
        )
        if is_tested or cuts_epoch:
            stopping = tuple((site, loop) for loop in loops)
            sets_flag = is_tested and not flags.accumulate
            return Verdict(Meaning.MAY_STOP, stopping, sets_flag, cuts_epoch)
    return Verdict(Meaning.SKIPS, tuple((site, one) for site in around for one in around[site]))
