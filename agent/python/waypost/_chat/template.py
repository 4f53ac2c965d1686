"""Turns a conversation into tokens with a loss mask, by a model's chat template.

Few templates mark the assistant's text, so it is found by rendering: a reply is what the template
adds to the prompt that the model would be given for it. Each reply is therefore learned after
exactly that prompt. Where each prompt continues the reply before it, a conversation is one example.
Where the template rewrites earlier turns, it is several. Qwen 3's drops their reasoning, and
Mistral's moves the system message to the last turn.
"""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .conversations import Conversation, Message
from .errors import InputError, library

MASKED = -100
_MARKER = "WaypostMarker"
_QUESTION: Message = {"role": "user", "content": "Hi"}
# Training without one of these would teach something else than the record says.
_ESSENTIAL = ("content", "tool_calls")


@dataclasses.dataclass
class _Text:
    """One example before it is tokenized, with the start and the end of each of its replies."""

    text: str
    spans: list[tuple[int, int]]


@contextlib.contextmanager
def _without_torch() -> Iterator[None]:
    """Makes PyTorch look absent. A tokenizer needs none, and it is slow to import."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault("torch", None)
    try:
        yield
    finally:
        if modules["torch"] is None:
            del modules["torch"]


@_without_torch()
def _load_tokenizer(folder: Path) -> Any:
    if not (folder / "tokenizer.json").is_file():
        raise InputError(
            f"{folder} has no tokenizer.json; nothing is downloaded, so name the model's folder"
        )
    library("jinja2")
    # `AutoTokenizer` would replace some of the rules in tokenizer.json with those of its own class.
    loader = library("transformers").PreTrainedTokenizerFast
    try:
        tokenizer = loader.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except Exception as error:
        raise InputError(f"Transformers cannot load the tokenizer in {folder}: {error}") from error
    if not tokenizer.chat_template:
        raise InputError(
            f"{folder} has no chat template; use the model's instruct version, or put a "
            "chat_template.jinja into the folder"
        )
    return tokenizer


class ChatTemplate:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = _load_tokenizer(folder)
        self._added = self._tokenizer.added_tokens_decoder
        # Whether the template shows a field, for each kind of message that has been seen.
        self._is_shown: dict[Any, bool] = {}
        self.has_system_role = self._shows_system()
        # `_after_end` is what the template puts after a reply's end token, such as a line end.
        self.end_token, self._after_end = self._find_end()

    def prompt_tokens(self, messages: list[Message]) -> list[int]:
        """Returns the tokens after which the model writes its reply to the messages."""
        conversation = self.adapted(Conversation(messages))
        text = self._render(conversation.messages, None, is_prompt=True)
        return list(self._encode(text)["input_ids"])

    def adapted(self, conversation: Conversation) -> Conversation:
        """For a template without a system role, moves that message into the user's first."""
        messages = conversation.messages
        if self.has_system_role or [one["role"] for one in messages[:2]] != ["system", "user"]:
            return conversation
        content = "\n\n".join(one["content"] for one in messages[:2] if one["content"])
        return dataclasses.replace(
            conversation,
            messages=[messages[1] | {"content": content}, *messages[2:]],
            replies=[index - 1 for index in conversation.replies],
        )

    def examples(self, conversation: Conversation) -> list[dict[str, list[int]]]:
        """Returns `input_ids` and `labels`. The loss counts each reply with its end token."""
        return [self._labelled(one) for one in self._texts(conversation)]

    def unseen_fields(self, conversation: Conversation) -> set[str]:
        """Returns the fields of messages that the template leaves out, up to the last reply.

        Raises `InputError` if it leaves out content, tool calls or tools. A field counts as shown
        if changing it changes the text, which is tried once for each kind of message.
        """
        if conversation.tools and not self._shows(conversation, "tools", tools=None):
            raise InputError("the chat template leaves out 'tools'; use a model that takes them")
        unseen = set()
        for index, message in enumerate(conversation.messages[: conversation.replies[-1] + 1]):
            for name in message.keys() - {"role"}:
                changed = {key: value for key, value in message.items() if key != name}
                if name == "content":
                    changed[name] = message[name] + _MARKER
                messages = list(conversation.messages)
                messages[index] = changed
                kind = (name, message["role"], index == 0, frozenset(message))
                if message[name] == "" or self._shows(conversation, kind, messages=messages):
                    continue
                if name in _ESSENTIAL:
                    raise InputError(
                        f"the chat template leaves out the {name!r} of message {index + 1}, whose "
                        f"role is {message['role']}; remove it, or use a model that takes it"
                    )
                unseen.add(name)
        return unseen

    def _shows(self, conversation: Conversation, kind: Any, **changes: Any) -> bool:
        if kind not in self._is_shown:
            texts = self._texts(conversation)
            try:
                changed = self._texts(dataclasses.replace(conversation, **changes))
            except InputError:
                changed = []
            self._is_shown[kind] = changed != texts
        return self._is_shown[kind]

    def _render(self, messages: list[Message], tools: Any, is_prompt: bool = False) -> str:
        try:
            return str(
                self._tokenizer.apply_chat_template(
                    messages, tools=tools, tokenize=False, add_generation_prompt=is_prompt
                )
            )
        except Exception as error:  # A template is a program, and may raise anything.
            raise InputError(f"the chat template refuses the conversation: {error}") from error

    def _encode(self, text: str) -> Any:
        try:
            text.encode()
        except UnicodeError as error:
            raise InputError("the text has half of a surrogate pair; remove it") from error
        return self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)

    def _shows_system(self) -> bool:
        try:
            messages = [{"role": "system", "content": _MARKER}, _QUESTION]
            return _MARKER in self._render(messages, None, is_prompt=True)
        except InputError:
            return False

    def _find_end(self) -> tuple[int | None, str]:
        """Returns the first added token after a reply's content, and the text after that token."""
        text = self._render([_QUESTION, {"role": "assistant", "content": _MARKER}], None)
        ending = text.rpartition(_MARKER)[2]
        for token in self._encode(ending)["input_ids"]:
            if token in self._added and self._added[token].content.strip():
                return token, ending.partition(self._added[token].content)[2]
        return None, ""

    def _reply(self, messages: list[Message], tools: Any, prompt: str) -> str:
        """Returns the text that the last message adds to `prompt`, which is that of the others."""
        whole = self._render(messages, tools)
        if whole.startswith(prompt):
            return whole[len(prompt) :]
        if messages[0]["role"] == "system" and len(messages) > 2:
            # Mistral's template shows the system message only while the user has the last word.
            rest = messages[1:]
            return self._reply(rest, tools, self._render(rest[:-1], tools, is_prompt=True))
        raise InputError(
            "the chat template does not write the reply after its own prompt, so the reply cannot "
            "be found; put a chat_template.jinja that does into the model's folder"
        )

    def _texts(self, conversation: Conversation) -> list[_Text]:
        texts: list[_Text] = []
        for index in conversation.replies:
            if index == 0:
                raise InputError("the assistant has the first word; put a user's message before it")
            messages = conversation.messages[: index + 1]
            prompt = self._render(messages[:-1], conversation.tools, is_prompt=True)
            reply = self._reply(messages, conversation.tools, prompt)
            spans = [(len(prompt), len(prompt) + len(reply.removesuffix(self._after_end)))]
            if texts and prompt.startswith(texts[-1].text[: texts[-1].spans[-1][1]]):
                spans = texts.pop().spans + spans
            texts.append(_Text(prompt + reply, spans))
        return texts

    def _labelled(self, example: _Text) -> dict[str, list[int]]:
        encoded = self._encode(example.text)
        tokens = encoded["input_ids"]
        labels = [MASKED] * len(tokens)
        spans = example.spans[::-1]
        for index, (start, end) in enumerate(encoded["offset_mapping"]):
            while spans and start >= spans[-1][1]:
                spans.pop()
            if not spans:
                break
            # A token that straddles a reply's start is learned. A marker is not, though its offsets
            # may take in the white space after it.
            first = spans[-1][0]
            if end > first and (start >= first or tokens[index] not in self._added):
                labels[index] = tokens[index]
        return {"input_ids": tokens, "labels": labels}
