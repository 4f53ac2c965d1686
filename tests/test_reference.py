"""The reference pages and the troubleshooting page say what the source says."""

import fnmatch
import json
import re

import pytest

from reference import generate
from rigs.place import ROOT

FOLDERS = ["agent", "store", "trainer", "uploader", "tools/cli", "tools/query", "tools/ui"]


@pytest.fixture(scope="module")
def source():
    """The product's code without its comments, and with adjacent string literals joined."""
    files = (file for folder in FOLDERS for file in (ROOT / folder).rglob("*.*"))
    text = "\n".join(file.read_text() for file in files if file.suffix in (".cpp", ".hpp", ".py"))
    text = re.sub(r'^ *(//|# ).*|(?s:""".*?""")', "", text, flags=re.M)
    return re.sub(r'",?\s*\n\s*f?"', "", text)


@pytest.mark.unsanitized("the recipes' settings come from the trainer")
@pytest.mark.parametrize("name", generate.PAGES)
def test_a_generated_page_is_up_to_date(name):
    assert (generate.FOLDER / name).read_text() == generate.page(name), (
        "run: tools/dev exec python tools/reference/generate.py"
    )


def test_the_cpp_page_has_every_public_name_and_contract():
    page = re.sub(r"\[(docs/.*?)\]\(.*?\)", r"\1", generate.page("cpp.md"))
    page = " ".join(page.replace("///", "").replace("`", "").split())
    for header in ROOT.glob("*/include/waypost/**/*.hpp"):
        text = re.sub(
            r"^ (private|protected):.*?^}|///.*?\n#define",
            "",
            header.read_text(),
            flags=re.M | re.S,
        )
        for comment in re.findall(r"/// (.*)", text):
            assert comment.replace("`", "") in page, header
        for name in re.findall(
            r"^(?:struct|class|enum class|using) (?:WAYPOST_API )?(\w+) ", text, re.M
        ):
            assert f"### {name} " in page, header


def test_the_python_page_has_every_public_name():
    package = (ROOT / "agent" / "python" / "waypost" / "__init__.py").read_text()
    names = re.findall(r'"(\w+)"', package.partition("__all__")[2])
    assert set(names) <= set(re.findall(r"(?:## |\| `)waypost\.(\w+)", generate.page("python.md")))
    assert "start" in names


@pytest.mark.unsanitized("it needs the trainer")
@pytest.mark.parametrize("recipe", ["char_lm", "finetune"])
def test_the_trainers_page_has_every_setting(recipe):
    page = (generate.FOLDER / "trainer-settings.md").read_text()
    settings = json.loads(generate.output_of("waypost-train", "--settings", recipe))
    assert [one["name"] for one in settings if f"\n| `{one['name']}` |" not in page] == ["recipe"]


def variables_in(source):
    names = re.findall(r'"((?:WAYPOST|COMET)_[A-Z_]*[A-Z])"', source)
    names += re.findall(r'(?:get_env|xdg_folder|screen_size|environ.get)\("([A-Z_]+)"', source)
    for file in (ROOT / "agent" / "launch").glob("*.cpp"):
        names += re.findall(r"(?<!`)\{([A-Z][A-Z_0-9]+)[+%]?\}", file.read_text())
    # Comet's settings are asked for by their section and key.
    names += map("_".join, re.findall(r'\("(comet\w*)",\s*"(\w+)"\)', source))
    names += [
        f"comet_timeout_{key}" for key in re.findall(r'timeout_of\(settings, "(\w+)"', source)
    ]
    names += [f"comet_auto_log_{key}" for key in re.findall(r'&Capture::\w+, "(\w+)"', source)]
    return {name.upper() for name in names}


def test_the_settings_page_has_every_variable_and_no_other(source):
    page = (generate.FOLDER / "settings.md").read_text()
    listed = set(re.findall(r"`([A-Z][A-Z_0-9]+\*?)`", page)) - {"COMET_*", "WAYPOST_*"}
    read = variables_in(source)
    assert read - {name for pattern in listed for name in fnmatch.filter(read, pattern)} == set()
    unread = {name for name in listed - read if name.removesuffix("*") not in source}
    assert {name for name in unread if not name.endswith("_PROXY")} == set()  # curl reads those.


def test_each_message_of_the_troubleshooting_page_is_in_the_source(source):
    page = (ROOT / "docs" / "troubleshooting.md").read_text()
    messages = re.findall(r"^(?:###|\|) `(.+?)`", page, re.M)
    parts = [part.strip() for message in messages for part in message.split("...")]
    assert len(messages) > 50
    assert [part for part in parts if part not in source] == []
