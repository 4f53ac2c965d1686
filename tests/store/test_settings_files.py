"""Each line of a settings file is used as it was meant, or is named."""

import pytest

from rigs.place import KEY


def start_with(place, name, text, variables=None):
    (place.folder / name).write_text(text)
    said = place.waypost("log", "--key", KEY, "a=1", variables=variables).stderr
    return place.show(), [line for line in said.splitlines() if "left out" in line]


@pytest.mark.parametrize(
    ("written", "tags"),
    [
        ('"a", "b"', ["a", "b"]),
        ('["a", "b"]  # mine', ["a", "b"]),
        ("('a','b',)", ["a", "b"]),
        ("[a, b]", ["a", "b"]),
        ('"a, b"', ["a", "b"]),
        ('"a, b", "c #1"', ["a, b", "c #1"]),
        ("ann's, bob's # ours", ["ann's", "bob's"]),
    ],
)
def test_a_list_of_tags_in_any_usual_spelling(place, written, tags):
    shown, said = start_with(
        place, ".comet.config", f"[comet_start]\nexperiment_tags = {written}\n"
    )
    assert (shown["tags"], said) == (tags, [])


def test_a_list_in_a_variable(place):
    shown, _ = start_with(place, ".env", "", {"COMET_START_EXPERIMENT_TAGS": '["a", "b"]'})
    assert shown["tags"] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "text", "cure"),
    [
        (".comet.config", "project_name = VALUE", "put a line [comet] above it"),
        (".comet.config", "workspace = VALUE", "put a line [comet] above it"),
        (".comet.config", "[comet]\nCOMET_PROJECT_NAME=VALUE", "rename it to project_name"),
        (".comet.config", "[comet]\nproject = VALUE", "rename it to project_name"),
        (".comet.config", "[comet]\nproject-name = VALUE", "rename it to project_name"),
        (".comet.config", "[default]\nproject_name = VALUE", "under [comet]"),
        (".comet.config", "[comet]\nonline = VALUE", "under [comet_start]"),
        (".comet.config", "[comet]\nCOMET_TIMEOUT_HTTP = VALUE", "without COMET_"),
        (".comet.config", "[comet]\r\n\r\nproject_name VALUE", "line 3 in .comet.config"),
        (".comet.config", '[comet]\nproject_name = "VALUE', "close its quote"),
        (".comet.config", '[comet]\nproject_name = "VALUE" 2', "one pair of quotes"),
        (".comet.config", "[comet]\nproject_name = \u201cVALUE\u201d", "plain quotes"),
        (".env", "COMET_PROJECT=VALUE", "rename it to COMET_PROJECT_NAME"),
        (".env", "COMET_PROJECT_NAME=${VALUE}", "not expanded"),
        (".env", "set COMET_PROJECT_NAME=VALUE", "as name=value"),
        (".env", "WAYPOST_DISK_TIMEOUT=VALUE", "in the environment"),
    ],
)
def test_a_line_that_sets_nothing_is_named_without_its_value(place, name, text, cure):
    shown, (said,) = start_with(place, name, text)
    assert (shown["project"], cure in said, "VALUE" in said) == (None, True, False)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".comet.config", "COMET_PROJECT_NAME=a\n[comet_logging]\nconsole = info\n"),
        (".comet.config", '[comet]\nproject_name = "a" ; mine\n[comet.start]\nonline = no\n'),
        (".env", 'WORKSPACE=x\nOTHER="un\nclosed ${A}"\nexport\tcomet_project_name: a\n'),
    ],
)
def test_other_spellings_and_other_programs_lines_need_no_word(place, name, text):
    shown, said = start_with(place, name, text)
    assert (shown["project"], said) == ("a", [])
