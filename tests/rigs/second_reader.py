"""Reads a store by docs/internals/store-format.md, with none of Waypost's code."""

import contextlib
import itertools
import json
import sqlite3
import struct

import xxhash
import zstandard

HEADER_BYTES = 20
POINTS = 1
HAS_STEP = 1


def xxh3(data, seed=0):
    return xxhash.xxh3_64_intdigest(data, seed % 2**64)


def journal_header(version):
    start = b"WAYPOSTJ" + struct.pack("<I", version)
    return start + struct.pack("<Q", xxh3(start))


def encode_document(body):
    rest = json.dumps(body)[1:] + "\n"
    return f'{{"checksum":"{xxhash.xxh3_128_hexdigest(rest)}",{rest}'


def seed_of(journal):
    return xxh3(journal.name.split(".")[0].encode())


def records_of(journal):
    """Each as its offset, length, kind, number, time and body."""
    data = journal.read_bytes()
    assert data[:HEADER_BYTES] in (journal_header(1), journal_header(3))
    at = HEADER_BYTES
    while at < len(data):
        marker, length, check, checksum, *head = struct.unpack_from("<HIHQBQq", data, at)
        assert (marker, check) == (0x57A7, ~(length ^ length >> 16) & 0xFFFF)
        assert checksum == xxh3(data[at + 16 : at + length]) ^ seed_of(journal)
        yield at, length, *head, data[at + 33 : at + length - 1]
        at += length


def rewrite_journal(journal, older_by_ms, machine):
    """In place, so that a stopped writer can go on with it."""
    data = bytearray(journal.read_bytes())
    for at, length, _, number, time, body in records_of(journal):
        struct.pack_into("<q", data, at + 25, time - older_by_ms)
        if number == 1:
            start = data.index(b'"machine":"', at) + len(b'"machine":"')
            assert body.startswith(b"\x05start")
            data[start : start + len(machine)] = machine.encode()
        struct.pack_into("<Q", data, at + 8, xxh3(data[at + 16 : at + length]) ^ seed_of(journal))
    with journal.open("r+b") as file:
        file.write(data)


def journal_points(journal):
    for _, _, kind, _, time, body in records_of(journal):
        if kind != POINTS:
            continue
        step, _, layout_bytes, flags = struct.unpack_from("<qdIB", body)
        texts, at = [], 21
        while at < 20 + layout_bytes:
            (size,) = struct.unpack_from("<H", body, at)
            texts.append(body[at + 2 : at + 2 + size].decode())
            at += 2 + size
        context, *names = texts
        for name, (value,) in zip(names, struct.iter_unpack("<d", body[at:]), strict=True):
            yield name, context or None, step if flags & HAS_STEP else None, value, time


def words_of(data, count, code):
    planes = []
    for _ in range(struct.calcsize(code)):
        (size,) = struct.unpack_from("<H", data)
        plane, data = data[2 : 2 + size], data[2 + size :]
        if size != count:
            plane = plane * count if size == 1 else zstandard.decompress(plane, count)
        planes.append(plane)
    return struct.unpack(f"<{count}{code}", bytes(itertools.chain(*zip(*planes, strict=True))))


def decode_column(data, count):
    if data[0] >= 2:
        return words_of(data[1:], count, "f" if data[0] == 2 else "d")
    (first,) = struct.unpack_from("<q", data, 1)
    if data[0] == 0:
        deltas = [0] + [struct.unpack_from("<q", data, 9)[0]] * (count - 1)
    else:
        deltas = [word >> 1 ^ -(word & 1) for word in words_of(data[9:], count, "Q")]
    return [(first + total + 2**63) % 2**64 - 2**63 for total in itertools.accumulate(deltas)]


def checked_rows(database, table):
    for *cells, stored in database.execute(f"SELECT * FROM {table} ORDER BY id"):
        checksum = xxh3(table.encode())
        for cell in cells:
            kind = [type(None), int, float, str, bytes].index(type(cell))
            as_bytes = (
                lambda _: b"",
                struct.Struct("<q").pack,
                struct.Struct("<d").pack,
                str.encode,
                bytes,
            )
            checksum = xxh3(as_bytes[kind](cell), checksum + kind)
        assert checksum == stored % 2**64
        yield cells


def database_name(owner, data):
    return f"{owner}.{xxhash.xxh3_128_hexdigest(data)}.sqlite"


def database_points(file):
    assert file.name == database_name(file.name.split(".")[0], file.read_bytes())
    with contextlib.closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        tables = ["seal", "events", "frames", "chunks", "blobs", *["blocks"] * (version > 1)]
        rows = {table: list(checked_rows(database, table)) for table in tables}
    blobs = dict(rows["blobs"])
    for _, _, flags, context, names, count, *_, first_blob in rows["frames"]:
        names = json.loads(names)
        columns = [decode_column(blobs[first_blob + at], count) for at in range(4 + len(names))]
        _, times, steps, _, *chunks = columns
        for name, values in zip(names, chunks, strict=True):
            for step, value, time in zip(steps, values, times, strict=True):
                yield name, context or None, step if flags & HAS_STEP else None, value, time


def all_points(folder):
    """Each as its name, context, step, value and time, hidden or not."""
    for journal in folder.glob("*.journal"):
        yield from journal_points(journal)
    for file in folder.glob("*.sqlite"):
        yield from database_points(file)
