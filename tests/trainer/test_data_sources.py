"""Data in folders, under patterns and compressed trains as one plain file does."""

import gzip
import json
import lzma

import pytest
import zstandard

from rigs.place import KEY
from rigs.training import curve, finetune, json_lines, losses

pytestmark = pytest.mark.usefixtures("small_llama")

RECORDS = [{"prompt": f"{number}", "completion": f" cat {number}"} for number in range(6)]


def write(place, files):
    for name, content in files.items():
        (place.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (place.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def lines(first, end):
    return json_lines(RECORDS[first:end]).encode()


def test_a_folder_and_a_pattern_give_their_files_in_order_whatever_their_compression(place):
    expected = losses(place, RECORDS)
    write(
        place,
        {
            "set/a.jsonl": lines(0, 1).rstrip(),
            "set/b.jsonl.gz": gzip.compress(lines(1, 2)) + gzip.compress(lines(2, 3)),
            "set/c.jsonl": "",
            "set/d/e.JSON": json.dumps(RECORDS[3:4], indent=1),
            "set/f.jsonl.zst": zstandard.compress(lines(4, 5)) + zstandard.compress(lines(5, 6)),
            "set/README.md": "About these examples",
            "set/.cache/a.jsonl": lines(0, 1),
        },
    )
    assert losses(place, None, "data.path=set") == expected
    assert losses(place, None, "data.path=set/**/*.[jJ]*") == expected
    assert losses(place, None, "data.path=set/{f,a}.*") == [expected[0], *expected[4:]]
    assert "passing over set/README.md" in place.waypost(*finetune("data.path=set")).stderr
    assert "nothing that it recorded" in place.waypost("repro", KEY).stderr
    write(place, {"set/c.jsonl": lines(0, 1)})
    assert "the hash of the data in" in place.waypost("repro", KEY).stderr


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_a_run_resumes_after_its_file_was_compressed_but_not_from_a_part_of_it(place, compress):
    # Random digits make it longer than the reader's buffer, both plain and compressed.
    records = [one | {"id": hex(7 ** (60_000 + index))} for index, one in enumerate(RECORDS * 3)]
    whole = compress(json_lines(records).encode())
    assert len(whole) > 256 * 1024
    damaged = whole[:20] + bytes(200) + whole[220:]
    write(place, {"text.txt": json_lines(records), "whole": whole, "cut": whole[:-3]})
    write(place, {"damaged": damaged})
    place.waypost(*finetune("steps=1"))
    for name, message in [("cut", "cut short"), ("damaged", "damaged")]:
        assert message in place.waypost(*finetune(f"data.path={name}"), status=1).stderr
    place.waypost(*finetune("steps=2", "data.path=whole"))
    assert curve(place)["steps"] == [1, 2]


def test_an_end_token_stands_between_two_texts(place):
    write(place, {"set/1.txt": "the cat", "set/2.txt": "sat<|end|>", "set/3.txt": "on a mat"})
    write(place, {"text.txt": "the cat<|end|><|start|>sat<|end|><|start|>on a mat"})
    assert losses(place, None, "data.path=set") == losses(place, None)


def test_files_that_do_not_belong_together_or_are_not_read_are_refused(place):
    good = lines(0, 6)
    write(place, {"splits/train-0.jsonl": good, "splits/test-0.jsonl": good, "none/a.md": "a"})
    write(place, {"kinds/a.jsonl": good, "kinds/b.txt": "the cat", "a.parquet": "PAR1"})
    write(place, {"bad/a.jsonl": good, "bad/b.jsonl": good + b"{", "a.xz": lzma.compress(good)})
    for overrides, message in [
        (["data.path=splits"], "holds several splits"),
        (["data.path=splits/*", "data.eval_path=splits/test*"], "test-0.jsonl is in both"),
        (["data.path=none"], "has no file whose name ends in"),
        (["data.path=none/*.jsonl"], "no file matches"),
        (["data.path=kinds"], "kinds/b.txt is plain text"),
        (["data.path=bad"], "bad/b.jsonl:7: "),
        (["data.path=a.parquet"], "`waypost prepare`"),
        (["data.path=a.xz"], "unpack it first"),
    ]:
        assert message in place.waypost(*finetune(*overrides), status=1).stderr
    assert not place.store.exists()
