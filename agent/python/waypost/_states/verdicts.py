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
    # It has broken off what may be the training or its second stage, or only optional work.
    MAY_BREAK_OFF = auto()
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
    # Whether that inner loop logs at one step, as a loop over the names of metrics does.
    has_fixed_step: bool = False


_HARMLESS = Verdict(Meaning.HARMLESS)


def counts_steps(stack: Stack) -> bool:
    """Whether the step of this logging call may have changed as the call repeated."""
    code, offset = stack[0].code, stack[0].offset
    names = variables.position_variables(code, offset)
    if names and (loops := bytecode.loops_around(code, offset)):
        return any(names & variables.assigned_in(code, loop) for loop in loops)
    return names is None or bool(names)


def _positions_logged(sites: CallSites, site: Site, loop: range | None) -> list[set[str] | None]:
    """Returns `position_variables` for each logging call of the loop, or else of the function."""
    calls = set(sites.uses(site)) & variables.logging_calls(site.code)
    return [variables.position_variables(site.code, at) for at in calls if not loop or at in loop]


def _logs_steps(sites: CallSites, site: Site, loop: range | None) -> bool:
    """Whether the loop, or else the whole function, has a logging call whose step may change."""
    return any(
        names is None or (names & variables.assigned_in(site.code, loop) if loop else names)
        for names in _positions_logged(sites, site, loop)
    )


def _loops_not_reached(
    sites: CallSites, here: Site, inner: list[Site], handler: int
) -> tuple[Loop, ...]:
    """Returns the loops that count steps, and that the exception has kept from beginning."""
    return tuple(
        (site, loop)
        for site in (here, *inner)
        for loop in bytecode.listing_of(site.code).loops
        if site.offset < loop.start
        and (site is not here or handler in bytecode.handlers_around(site.code, loop.start))
        and _logs_steps(sites, site, loop)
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


def _is_called_in_block(stack: Stack, here: Site, handler: int) -> bool:
    return any(
        site[:2] == here[:2] and handler in bytecode.handlers_around(site.code, site.offset)
        for site in stack
    )


def _holds_all_training(sites: CallSites, here: Site, handler: int) -> bool:
    """Whether a logging call has repeated, and each that has is inside this handler's block."""
    return sites.has_trained and all(
        _is_called_in_block(stack, here, handler) for stack in sites.repeated_logs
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
    if going_on := [loop for loop in loops if bytecode.goes_on_after(here.code, loop, handler)]:
        around[here] = going_on
    broken = [(here, loop) for loop in loops if loop not in going_on]
    broken += [(site, loop) for site in inner for loop in sites.training_loops(site)]
    if around:
        if (resumes := bytecode.resumes_after(here.code, handler)) is None:
            return _HARMLESS
        receiver = callers[0] if callers and not resumes else None
        cut = [*broken, *_loops_not_reached(sites, here, inner, handler)]
        has_fixed_step = bool(cut) and all(
            any(_positions_logged(sites, *one)) and not _logs_steps(sites, *one) for one in cut
        )
        verdict = _judge_in_loop(here, handler, around, bool(cut), receiver)
        return verdict._replace(has_fixed_step=has_fixed_step)
    if broken:
        is_training = _is_training(sites, broken, inner, (here, *callers)[-1])
        return Verdict(Meaning.BROKEN_OFF if is_training else Meaning.MAY_BREAK_OFF, tuple(broken))
    if sites.has_trained:
        return _judge_after_training(sites, here, inner, handler)
    # The other ranks often log nothing, so no later call would show that they recovered.
    return _judge_before_training(sites, error, handler) if is_first_rank else _HARMLESS


def _uses_in_block(sites: CallSites, here: Site, handler: int) -> list[int]:
    return [at for at in sites.uses(here) if handler in bytecode.handlers_around(here.code, at)]


def _judge_after_training(sites: CallSites, here: Site, inner: list[Site], handler: int) -> Verdict:
    """No known loop was running, and some logging call has repeated."""
    if _holds_all_training(sites, here, handler):
        return Verdict(Meaning.BROKEN_OFF)
    loops = _loops_not_reached(sites, here, inner, handler)
    if _uses_in_block(sites, here, handler):
        # A function that was given the run may log to it under any name.
        loops += tuple(
            (site, loop)
            for site in inner
            for loop in bytecode.loops_around(site.code, site.offset)
            if any(at in loop for at in variables.logging_calls(site.code))
        )
    return Verdict(Meaning.MAY_BREAK_OFF, loops) if loops else _HARMLESS


def _judge_before_training(sites: CallSites, error: BaseException, handler: int) -> Verdict:
    """No known loop was running, and no logging call has repeated."""
    here, *inner = left_by(error)
    if loops := _loops_not_reached(sites, here, inner, handler):
        return Verdict(Meaning.BROKEN_OFF, loops)
    # A block without such a loop that lacks a package is as a rule an optional feature.
    if isinstance(error, ImportError):
        return _HARMLESS
    uses, is_used_inside = _uses_in_block(sites, here, handler), any(map(sites.uses, inner))
    if not (uses or is_used_inside):
        return _HARMLESS
    if all(_is_called_in_block(stack, here, handler) for stack in sites.logs):
        return Verdict(Meaning.BROKEN_OFF)
    # An earlier point may be the model's size before the training, or the score of a whole `fit`.
    logs_nothing = bool(inner) and sites.takes_run(inner[0].code) and not is_used_inside
    is_side_work = logs_nothing and max(uses) <= here.offset
    return _HARMLESS if is_side_work else Verdict(Meaning.MAY_BREAK_OFF)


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
