"""Rewrites the reference pages that are made from the source, after `tools/dev build`:

    tools/dev exec python tools/reference/generate.py

Each page opens with text that is written by hand, and all that follows `MARKER` is replaced.
tests/test_reference.py fails if a page is out of date."""

from __future__ import annotations

import ast
import json
import re
import subprocess
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "docs" / "reference"
MARKER = "<!-- The rest is written by: tools/dev exec python tools/reference/generate.py -->"

# A generator yields the blocks of a page, which blank lines will separate.
Blocks = Iterator[str]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def one_line(text: str) -> str:
    return " ".join(text.split())


def code(language: str, text: str) -> str:
    return f"```{language}\n{textwrap.dedent(text).strip()}\n```"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[one_line(cell).replace("|", r"\|") for cell in row] for row in [headings, *rows]]
    lines = [f"| {' | '.join(row)} |" for row in cells]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def prose(text: str, language: str = "text") -> Blocks:
    """Yields the paragraphs of a comment or a help text. One that is indented is code."""
    for paragraph in filter(str.strip, text.split("\n\n")):
        if paragraph.startswith(" "):
            yield code(language, paragraph)
        else:
            yield textwrap.fill(
                one_line(paragraph), 100, break_on_hyphens=False, break_long_words=False
            )


# The commands, from the layout that tools/cli/args/help.cpp gives to `--help`.


def help_entries(section: str) -> list[tuple[str, str]]:
    return re.findall(r"^  (\S.*?)(?:  +|\n +)(\S.*(?:\n   .*)*)", section, re.M)


def command(name: str) -> Blocks:
    printed = output_of("waypost", *name.split(), "--help")
    example, rest = printed.removeprefix("Example:\n").split("\n\n", 1)
    description, rest = rest.split("\nUsage: ")
    usage, entries = rest.split("\n", 1)
    yield f"### waypost {name}"
    yield code("text", usage)
    yield from prose(description)
    yield code("console", textwrap.indent(textwrap.dedent(example), "$ "))
    if subcommands := re.search(r"^Commands:\n((?:  .*\n)+)", entries, re.M):
        for subcommand, _ in help_entries(subcommands[1]):
            yield from command(f"{name} {subcommand}")
        return
    rows = [(f"`{term}`", text) for term, text in help_entries(entries) if term != "--store FOLDER"]
    if rows:
        yield table(["Argument or option", "Meaning"], rows)


def commands() -> Blocks:
    groups = re.findall(r"^(\w.*):\n((?:  .*\n)+)", output_of("waypost", "help"), re.M)
    listed = {title: help_entries(text) for title, text in groups[1:-1]}
    rows = [entry for entries in listed.values() for entry in entries]
    yield table(["Command", "Purpose"], ((f"[`{n}`](#waypost-{n})", text) for n, text in rows))
    for title, entries in listed.items():
        yield f"## {title}"
        for name, _ in entries:
            yield from command(name)


# Python, from the syntax trees, so that neither the package nor any framework is imported.


def python_body(file: str) -> list[ast.stmt]:
    return ast.parse((ROOT / "agent" / "python" / "waypost" / file).read_text()).body


def python_docstring(node: ast.FunctionDef | ast.ClassDef) -> Blocks:
    text = ast.get_docstring(node)
    if not text:
        raise ValueError(f"{node.name} is public, so it needs a docstring")
    for paragraph in text.split("\n\n"):
        if heading := {"Args:": "Argument", "Raises:": "Raises"}.get(paragraph.split("\n")[0]):
            entries = re.findall(r"^    (\w+): (.*(?:\n     .*)*)", paragraph, re.M)
            yield table([heading, "Meaning"], ((f"`{name}`", said) for name, said in entries))
        else:
            yield from prose(paragraph, "py")


def python_signature(name: str, function: ast.FunctionDef) -> str:
    # Commas inside brackets belong to a type.
    parts = re.findall(r"(?:[^,\[]|\[(?:[^\[\]]|\[.*?\])*\])+", ast.unparse(function.args))
    parts = [re.sub(r"(: .*)=", r"\1 = ", part.strip()) for part in parts if part != "self"]
    result = ast.unparse(function.returns) if function.returns else "None"
    end = ")" if result == "None" else f") -> {result.replace('Iterator', 'ContextManager')}"
    text = f"{name}({', '.join(parts)}{end}"
    if len(text) > 88:
        text = "\n".join([f"{name}(", *(f"    {part}," for part in parts), end])
    return code("py", text.replace("'", '"'))


def python_attributes(body: list[ast.stmt]) -> Iterator[tuple[str, str, str]]:
    """Yields the name, type and meaning of each property, and of each attribute that a string
    follows."""
    for node, after in zip(body, [*body[1:], None], strict=True):
        match node, after:
            case ast.AnnAssign(target, annotation), ast.Expr(ast.Constant(str(text))):
                yield ast.unparse(target).removeprefix("self."), ast.unparse(annotation), text
            case ast.FunctionDef("__init__", _, inner), _:
                yield from python_attributes(inner)
            case ast.FunctionDef(name, _, _, [ast.Name("property")], ast.expr() as result) as f, _:
                if text := ast.get_docstring(f) or "":
                    yield name, ast.unparse(result), text


def python_class(name: str, node: ast.ClassDef, only: Sequence[str] = ()) -> Blocks:
    """With `only`, the class is one that users construct, and a framework calls its other
    methods."""
    methods = {one.name: one for one in node.body if isinstance(one, ast.FunctionDef)}
    if only:
        yield python_signature(name, methods["__init__"])
    yield from python_docstring(node)
    if rows := [(f"`{n}`", f"`{kind}`", text) for n, kind, text in python_attributes(node.body)]:
        yield table(["Attribute", "Type", "Meaning"], rows)
    for method in methods.values():
        is_property = "property" in map(ast.unparse, method.decorator_list)
        if method.name in (only or methods) and not method.name.startswith("_") and not is_property:
            yield f"### {node.name}.{method.name}"
            yield python_signature(method.name, method)
            yield from python_docstring(method)


def python_definition(file: str, name: str) -> ast.FunctionDef | ast.ClassDef:
    kinds = (ast.FunctionDef, ast.ClassDef)
    return next(one for one in python_body(file) if isinstance(one, kinds) and one.name == name)


def python() -> Blocks:
    public = {
        alias.name: python_definition(f"{str(node.module).removeprefix('waypost.')}.py", alias.name)
        for node in python_body("__init__.py")
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    public["Run"].body[1:1] = python_definition("_native.pyi", "Run").body[1:]
    errors = []
    first = ["start", "key", "Run", "open", "Experiment", "experiments", "frame", "Error"]
    for name in dict.fromkeys([*first, *public]):
        node = public[name]
        if isinstance(node, ast.FunctionDef):
            yield f"## waypost.{name}"
            yield python_signature(f"waypost.{name}", node)
            yield from python_docstring(node)
        elif name.endswith("Error"):
            bases = ", ".join(f"`{ast.unparse(base)}`" for base in node.bases)
            errors.append((f"`waypost.{name}`", bases, *python_docstring(node)))
        else:
            yield f"## waypost.{name}"
            yield from python_class(name, node)
    yield "## Errors"
    yield table(["Error", "Derives from", "Meaning"], errors)
    for module in ("transformers", "lightning", "torchtune"):
        for logger in python_body(f"{module}.py"):
            if isinstance(logger, ast.ClassDef) and not logger.name.startswith("_"):
                yield f"## waypost.{module}.{logger.name}"
                yield from python_class(logger.name, logger, only=["last_checkpoint"])


# C++, from the public headers as clang-format lays them out.

CPP_BODY = re.compile(
    r"\)((?: const| noexcept| override)*)\s*(?:: [^;]*?\) )?\{(?:[^{}]|\{[^{}]*\})*\}"
)
CPP_DECLARATION = re.compile(
    r"^((?:///.*\n)*)((?:template.*\n)?(?:(?:struct|class|enum) .*\{\n(?:.*\n)*?\};|\w[^;]*;))",
    re.M,
)


def cpp_prose(comment: str) -> Blocks:
    text = re.sub(r"^ *///? ?", "", comment, flags=re.M)
    text = re.sub(r"docs/(\S+\.md)", r"[\g<0>](../\1)", text)
    return prose(re.sub(r"(?<= )<waypost/.*?>", r"`\g<0>`", text), "c++")


def cpp_declaration(comment: str, text: str) -> Blocks:
    named = re.search(r"(?:struct|class|using) (\w+)|(\w+)(?:\(| =)", text)
    assert named, text
    yield f"### {named[1] or named[2]}"
    yield from cpp_prose(comment)
    head, is_class, members = text.removesuffix("};").partition("{\n public:\n")
    if not is_class:
        yield code("c++", text)
        return
    if " : " in head:
        yield code("c++", head)
    members = re.split(r"^ (?:private|protected):", members, flags=re.M)[0]
    for said, lines in re.findall(r"((?:  ///.*\n)*)((?:  (?!///).*\n)+)", members):
        yield code("c++", lines)
        yield from cpp_prose(said)


def cpp() -> Blocks:
    first = ["waypost", "run", "options", "value", "reader", "types", "error", "trainer"]
    headers = sorted(
        ROOT.glob("*/include/waypost/**/*.hpp"),
        key=lambda file: (first.index(file.stem) if file.stem in first else len(first), file),
    )
    for header in headers:
        opening, body = header.read_text().split("#pragma once")
        yield f"## {header.as_posix().rpartition('/include/')[2]}"
        yield from cpp_prose(opening)
        body = re.sub(r"^namespace \S+ \{\n(?:class \w+;\n\}\n)?", "", body, flags=re.M)
        body = re.sub(r"WAYPOST_API |\[\[nodiscard\]\] |/\*(\w+)\*/", r"\1", body)
        for comment, text in CPP_DECLARATION.findall(CPP_BODY.sub(r")\1;", body)):
            yield from cpp_declaration(comment, text)


# The recipes, from the trainer's own table of settings and the comments in their YAML files.


def recipe_settings(recipe: str) -> dict[tuple[str, str, str], str]:
    """Returns the default of each setting, by its name, its values and its meaning."""
    meanings, group = {}, ""
    yaml = (ROOT / "trainer" / "recipes" / f"{recipe}.yaml").read_text()
    for comment, indent, name in re.findall(r"^((?: *# .*\n)*)( *)(\w+):", yaml, re.M):
        group = group if indent else name
        meanings[f"{group}.{name}" if indent else name] = one_line(comment.replace("# ", ""))
    described = json.loads(output_of("waypost-train", "--settings", recipe))
    found = {one["name"]: one for one in described if one["name"] != "recipe"}
    if undescribed := [name for name in found if not meanings.get(name)]:
        raise ValueError(f"{recipe}.yaml needs a comment above each of {undescribed}")
    settings = {}
    for name in filter(found.__contains__, meanings):
        # An upper bound of a million or more only guards against overflow.
        takes = re.sub(r"from (\d+) to \d{7,}", r"of at least \1", found[name]["takes"])
        value = found[name]["value"]
        default = "none" if value in (None, "", []) else f"`{json.dumps(value)}`".replace('"', "")
        settings[f"`{name}`", takes, meanings[name]] = default
    return settings


def trainer_settings() -> Blocks:
    recipes = {recipe: recipe_settings(recipe) for recipe in ("finetune", "char_lm")}
    shared = [row for row in recipes["finetune"] if row in recipes["char_lm"]]
    for recipe, settings in recipes.items():
        yield f"## Settings of {recipe}"
        rows = [(row[0], settings[row], *row[1:]) for row in settings if row not in shared]
        yield table(["Setting", "Default", "Takes", "Meaning"], rows)
    yield "## Settings of both recipes"
    yield table(
        ["Setting", *(f"Default in `{recipe}`" for recipe in recipes), "Takes", "Meaning"],
        [(row[0], *(one[row] for one in recipes.values()), *row[1:]) for row in shared],
    )


PAGES = {
    "commands.md": commands,
    "python.md": python,
    "cpp.md": cpp,
    "trainer-settings.md": trainer_settings,
}


def page(name: str) -> str:
    """Returns what the page should hold."""
    opening = (FOLDER / name).read_text().partition(MARKER)[0].rstrip()
    return "\n\n".join([opening, MARKER, *PAGES[name]()]) + "\n"


if __name__ == "__main__":
    for name in PAGES:
        (FOLDER / name).write_text(page(name))
