"""The two commands that Waypost's programs run. Those have already checked the arguments.

prepare MODEL OUTPUT RENAMES FILE...   does the work of `waypost prepare`
prompt MODEL OUTPUT SYSTEM PROMPT      writes the tokens that `waypost generate` starts from
"""

import collections
import contextlib
import gzip
import json
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .conversations import conversation_of
from .errors import InputError
from .records import read_records
from .template import MASKED, ChatTemplate


def _say(line: str) -> None:
    """Prints one line, in which no control character of the data reaches the terminal."""
    shown = "".join(one if one.isprintable() else repr(one)[1:-1] for one in line)
    print(f"waypost: {shown}", file=sys.stderr)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class _Preparation:
    """Makes the examples of one record after another, and counts all that is changed or unused."""

    def __init__(self, template: ChatTemplate, renames: dict[str, str]) -> None:
        self._template = template
        self._renames = renames
        self._counts: collections.Counter[str] = collections.Counter()
        self._unused: set[str] = set()
        # The places of the records that each remark is about: how many there are, and the first.
        self._remarks: dict[str, tuple[int, str]] = {}
        self._longest = 0

    def examples(self, place: str, record: Any) -> list[dict[str, Any]]:
        given = conversation_of(record, self._renames)
        self._unused.update(given.unused)
        if not given.replies:
            self._remark(place, "left out, for want of a reply to learn")
            return []
        if given.replies[-1] + 1 < len(given.messages):
            self._remark(place, "ended at the last reply, since the rest teaches nothing")
        if any(not one["content"].strip() and "tool_calls" not in one for one in given.messages):
            self._remark(place, "with an empty message")
        conversation = self._template.adapted(given)
        if conversation is not given:
            self._remark(place, "with the system message in the user's, as the template has none")
        self._unused |= self._template.unseen_fields(conversation)
        examples: list[dict[str, Any]] = self._template.examples(conversation)
        if len(examples) > 1:
            # The trainer holds out all of a conversation's examples or none.
            examples = [one | {"conversation_id": self._counts["all"]} for one in examples]
            self._remark(place, "split into examples, since the template rewrites earlier turns")
        for example in examples:
            length = len(example["labels"])
            self._counts.update(all=1, tokens=length, masked=example["labels"].count(MASKED))
            self._longest = max(self._longest, length)
        return examples

    def _remark(self, place: str, remark: str) -> None:
        count, first = self._remarks.get(remark, (0, place))
        self._remarks[remark] = (count + 1, first)

    def finish(self) -> str:
        """Prints the remarks, and returns the totals. Raises `InputError` if there is nothing."""
        for remark, (count, first) in self._remarks.items():
            _say(f"{_counted(count, 'record')} {remark} (first at {first})")
        if self._unused:
            names = ", ".join(map(repr, sorted(self._unused)[:20]))
            _say(f"the model does not see these fields: {names}; --rename reads one as another")
        if self._template.end_token is None:
            _say("the chat template ends a reply with no token of its own, so nothing will stop it")
        counts = self._counts
        if not counts["all"]:
            raise InputError("the data has no reply of the assistant's; name other files")
        learned = counts["tokens"] - counts["masked"]
        return (
            f"{_counted(counts['all'], 'example')} with {counts['tokens']:,} tokens, of which the "
            f"loss counts {learned:,}; the longest has {self._longest:,}"
        )


@contextlib.contextmanager
def _new_file(output: Path, sources: list[Path]) -> Iterator[Any]:
    """Yields a binary file that appears whole or not at all, and is as private as its sources."""
    mode = 0o666
    for source in sources:
        mode &= source.stat().st_mode | 0o600
    if output.exists() and (not output.is_file() or any(map(output.samefile, sources))):
        raise InputError(f"{output} is one of the inputs, or no plain file; name another with -o")
    if output.suffix.lower() in (".zst", ".zstd"):
        raise InputError(f"{output} would not be zstd; end the name in .jsonl or .jsonl.gz")
    if not output.parent.is_dir():
        raise InputError(f"there is no folder {output.parent}; create it, or change -o")
    temporary = output.with_name(f".{output.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            if output.suffix.lower() == ".gz":
                with gzip.GzipFile("", "wb", 3, file, mtime=0) as compressed:
                    yield compressed
            else:
                yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(output)
    finally:
        temporary.unlink(missing_ok=True)


def _with_progress(files: list[Path]) -> Iterator[tuple[str, Any]]:
    records = (one for file in files for one in read_records(file))
    for count, record in enumerate(records, 1):
        if count % 500 == 0 and sys.stderr.isatty():
            print(f"{count:,} records", end="\r", file=sys.stderr, flush=True)
        yield record


def prepare(model: str, output: str, renames: str, *names: str) -> None:
    files = [Path(name) for name in names]
    with _new_file(Path(output), files) as file:
        preparation = _Preparation(ChatTemplate(Path(model)), json.loads(renames))
        for place, record in _with_progress(files):
            try:
                examples = preparation.examples(place, record)
            except InputError as error:
                raise InputError(f"{place}: {error}") from error
            for example in examples:
                file.write(json.dumps(example, separators=(",", ":")).encode() + b"\n")
        totals = preparation.finish()
    print(f"{output} has {totals}")


def prompt(model: str, output: str, system: str, text: str) -> None:
    template = ChatTemplate(Path(model))
    messages = [{"role": "system", "content": system}] if system else []
    tokens = template.prompt_tokens([*messages, {"role": "user", "content": text}])
    end_tokens = [] if template.end_token is None else [template.end_token]
    Path(output).write_text(json.dumps({"tokens": tokens, "end_tokens": end_tokens}))


def main(arguments: list[str]) -> int:
    """Returns the exit status."""
    # Hugging Face's libraries read these when they are imported.
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    os.environ["USE_TORCH"] = "0"
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        (prepare if arguments[0] == "prepare" else prompt)(*arguments[1:])
    except (InputError, OSError) as error:
        _say(str(error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
