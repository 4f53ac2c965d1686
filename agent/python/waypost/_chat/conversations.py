"""Makes chat messages of one record, which may be in OpenAI's, ShareGPT's or Alpaca's form.

To read another form's names, add them to the tables below.
"""

import ast
import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

from .errors import InputError

Message = dict[str, Any]

# Of each group, the first that a record has is used.
_MESSAGES = ("messages", "conversations", "conversation")
_SYSTEM = ("system", "system_prompt")
_PROMPT = ("instruction", "prompt", "question", "query")
_REPLY = ("output", "response", "completion", "answer")
# All of these follow the prompt.
_INPUTS = ("input", "context")
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot"), "assistant"),
    **dict.fromkeys(("tool", "ipython", "observation"), "tool"),
}


@dataclass
class Conversation:
    messages: list[Message] = field(default_factory=list)
    # The indexes of the messages that the loss counts, in rising order.
    replies: list[int] = field(default_factory=list)
    tools: list[Any] | None = None
    # The names of the record's fields that are not part of the conversation.
    unused: list[str] = field(default_factory=list)

    def add(self, given: Any, may_learn: bool = True) -> None:
        """Adds a message. It is learned if it is the assistant's, has content, and has no
        `weight` of 0 or `train` of false, with which OpenAI's and Axolotl's forms mark a turn that
        is only context."""
        message = _message_of(given)
        for name in ("weight", "train", "training"):
            if (weight := message.pop(name, 1)) not in (0, 1):
                raise InputError(f"a message has the {name} {weight!r}; make it 0 or 1")
            may_learn = may_learn and weight
        has_content = message["content"].strip() or "tool_calls" in message
        if message["role"] == "assistant" and may_learn and has_content:
            self.replies.append(len(self.messages))
        self.messages.append(message)


def _is_missing(value: Any) -> bool:
    return value in (None, "", [], {}) or (isinstance(value, float) and math.isnan(value))


def _text(value: Any, name: str) -> str:
    if isinstance(value, list) and all(isinstance(one, dict) and "text" in one for one in value):
        return "".join(_text(one["text"], name) for one in value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InputError(f"{name!r} is not text; write it as one text")
    return str(value)


def _list(value: Any, name: str) -> list[Any]:
    """In a CSV file, a list is the text of JSON, or of Python as pandas writes it."""
    for parse in (json.loads, ast.literal_eval):
        try:
            value = parse(value) if isinstance(value, str) else value
        except (ValueError, TypeError, SyntaxError):
            continue
    if not isinstance(value, list):
        raise InputError(f"{name!r} is not a list; write it as a list in JSON")
    return value


def _holds_messages(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.match(r"""\s*\[\s*\{\s*["'](role|content)["']\s*:""", value))
    return isinstance(value, list)


def _tool_call(call: Any) -> Any:
    """OpenAI's form has the arguments as the text of JSON, which a template would quote again."""
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("arguments"), str):
        return call
    try:
        return call | {"function": function | {"arguments": json.loads(function["arguments"])}}
    except ValueError as error:
        raise InputError("a tool call's arguments are not JSON; write an object") from error


def _message_of(given: Any) -> Message:
    if not isinstance(given, dict):
        raise InputError('each message must be an object, as in {"role": "user", "content": "Hi"}')
    message = {name: value for name, value in given.items() if not _is_missing(value)}
    role = message.pop("role" if "role" in message else "from", None)
    if str(role).lower() not in _ROLES:
        raise InputError(f"a message has the role {role!r}; use system, user, assistant or tool")
    if not {"content", "value", "tool_calls"} & given.keys():
        raise InputError(f"a message has no 'content', only {', '.join(map(repr, given))}")
    content = _text(message.pop("content" if "content" in message else "value", ""), "content")
    if "tool_calls" in message:
        message["tool_calls"] = list(map(_tool_call, _list(message["tool_calls"], "tool_calls")))
    return message | {"role": _ROLES[role.lower()], "content": content}


class _Fields:
    """A record's fields that have a value, by their names in lower case. Each is taken once."""

    def __init__(self, record: dict[str, Any], renames: dict[str, str]) -> None:
        self.names = [renames.get(name, name).strip().lower() for name in record]
        self.left: dict[str, Any] = {}
        for name, value in zip(self.names, record.values(), strict=True):
            if _is_missing(value):
                continue
            if name in self.left:
                raise InputError(f"two fields are called {name!r}; give one another with --rename")
            self.left[name] = value

    def first_of(self, names: tuple[str, ...]) -> str | None:
        return next((name for name in names if name in self.left), None)

    def take_text(self, *names: str) -> str:
        name = self.first_of(names)
        return _text(self.left.pop(name), name) if name else ""

    def take_list(self, *names: str) -> list[Any]:
        name = self.first_of(names)
        return _list(self.left.pop(name), name) if name else []


def _add_pair(conversation: Conversation, fields: _Fields) -> None:
    """Adds Alpaca's form, with the earlier turns that `history` may list as pairs."""
    for pair in fields.take_list("history"):
        if not isinstance(pair, list) or len(pair) != 2:
            raise InputError("'history' must list pairs of a prompt and a reply")
        conversation.add({"role": "user", "content": pair[0]})
        conversation.add({"role": "assistant", "content": pair[1]})
    parts = [fields.take_text(*_PROMPT), *map(fields.take_text, _INPUTS)]
    if not any(parts):
        raise InputError("the record has no prompt; fill it in, or name its field with --rename")
    conversation.add({"role": "user", "content": "\n\n".join(filter(str.strip, parts))})
    conversation.add({"role": "assistant", "content": fields.take_text(*_REPLY)})


def conversation_of(record: Any, renames: dict[str, str]) -> Conversation:
    """`renames` maps a field's name in the record to the one that it is read as."""
    if not isinstance(record, dict):
        raise InputError('each record must be an object, as in {"messages": [...]}')
    fields = _Fields(record, renames)
    conversation = Conversation(tools=fields.take_list("tools") or None)
    if fields.first_of(_MESSAGES):
        for message in fields.take_list(*_MESSAGES):
            conversation.add(message)
    elif any(_holds_messages(fields.left.get(name)) for name in ("prompt", "completion")):
        for name in ("prompt", "completion"):
            for message in fields.take_list(name):
                conversation.add(message, may_learn=name == "completion")
    elif set(_REPLY) & set(fields.names):
        _add_pair(conversation, fields)
    elif not set(_MESSAGES) & set(fields.names):
        raise InputError(
            f"there is no 'messages', 'conversations' or 'output', only {list(record)[:20]}; name "
            "the fields with --rename, as in --rename problem=instruction --rename solution=output"
        )
    has_system = any(message["role"] == "system" for message in conversation.messages)
    if not has_system and (system := fields.take_text(*_SYSTEM)):
        conversation.messages.insert(0, {"role": "system", "content": system})
        conversation.replies = [index + 1 for index in conversation.replies]
    conversation.unused = list(fields.left)
    return conversation
