"""What a Python program prints is recorded once, whatever it does to its streams."""

import textwrap

import pytest

from rigs.place import KEY
from rigs.trials import run_script

pytestmark = pytest.mark.usefixtures("each_python")


def test_printing_works_until_the_interpreter_is_gone(place):
    script = """
        import atexit
        atexit.register(print, "late")
        import waypost
        class Last:
            def __del__(self, print=print): print("last")
        waypost.last = Last()
        run = waypost.start(key=KEY, quiet=True)
        """
    result = place.python(script)
    assert (result.stdout, result.stderr) == ("late\nlast\n", "")
    assert place.output() == "late\n"


@pytest.mark.parametrize("flags", [{}, {"PYTHONUNBUFFERED": "1"}])
@pytest.mark.parametrize(
    "change",
    [
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer, line_buffering=True)",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach())",
        "sys.stdout = codecs.getwriter('utf-8')(sys.stdout.buffer)",
        "sys.stdout = os.fdopen(sys.stdout.fileno(), 'w', 1)",
        "sys.stdout = open(1, 'w')",
        "sys.stdout = io.open(file=os.dup(1), mode='w')",
        "sys.stdout = codecs.open('/dev/stdout', 'a', 'utf-8')",
        "sys.stdout = io.TextIOWrapper(io.FileIO(1, 'w', closefd=False))",
        "sys.stdout = io.TextIOWrapper(buffer=io.BufferedWriter(FileIO(os.dup(1), 'w')))",
        "print = functools.partial(print, file=io.TextIOWrapper(FileIO(os.dup(1), 'w')))",
        "sys.stdout = codecs.getwriter('utf-8')(FileIO(file=os.dup(1), mode='w'))",
        "sys.stdout = Tee()",
    ],
)
def test_output_is_kept_once_when_the_program_changes_its_streams(place, change, flags):
    body = f"""
        import codecs, functools, io, warnings
        from io import FileIO
        warnings.filterwarnings("ignore", "codecs.open", DeprecationWarning)  # Python 3.14's.
        class Tee:
            write = lambda self, text: sys.__stdout__.write(text)
            flush = lambda self: None
        waypost.start(key=KEY)
        print("text é")
        sys.stdout.buffer.write(b"bytes\\n")
        sys.stdout.flush()
        {change}
        print("changed")
        """
    assert run_script(place, body, variables=flags).stdout == "text é\nbytes\nchanged\n"
    assert place.output() == "text é\nbytes\nchanged\n"


@pytest.mark.parametrize(("ending", "has_stdout"), [("pass", False), ("1 / 0", True)])
def test_another_rank_keeps_its_stderr_and_after_a_crash_its_last_stdout(place, ending, has_stdout):
    script = """
        waypost.start(key=KEY)
        for number in range(20_000): print("line", number)
        print("warned", file=sys.stderr)
        """
    launch = {"WORLD_SIZE": 2, "MASTER_ADDR": "node1"}
    place.python("import waypost; waypost.start(key=KEY)", variables={**launch, "RANK": 0})
    second = {**launch, "RANK": 1, "LOCAL_RANK": 1}
    run_script(place, textwrap.dedent(script) + ending, variables=second, status=int(has_stdout))
    logs = place.waypost("logs", KEY, "--rank", 1).stdout
    assert "warned\n" in logs
    assert ("line 19999\n" in logs, "ZeroDivisionError" in logs) == (has_stdout, has_stdout)
    assert "line 100\n" not in logs


def test_open_behaves_as_before_and_other_files_are_not_recorded(place):
    body = """
        import io, traceback
        originals = open, io.FileIO
        waypost.start(key=KEY)
        assert originals == (open, io.FileIO)
        try: open("absent")
        except OSError as error: assert len(traceback.extract_tb(error.__traceback__)) == 1
        for file in "notes", os.devnull, os.pipe()[1]: print("private", file=open(file, "w"))
        print("private", file=io.TextIOWrapper(io.FileIO("notes", "w")))
        print("public")
        """
    run_script(place, body)
    assert place.output() == "public\n"


def test_a_destructor_may_open_a_descriptor_while_python_exits(place):
    body = """
        import logging
        waypost.start(key=KEY)
        class Handler(logging.Handler): emit = lambda self, record: None
        class Cache:
            def __del__(self, open=open, descriptor=os.open("cache", os.O_WRONLY | os.O_CREAT)):
                with open(descriptor, "wb") as file: file.write(b"saved")
        cache = Cache()
        logging.getLogger().addHandler(Handler())
        """
    run_script(place, body)
    assert (place.folder / "cache").read_text() == "saved"


def test_a_stream_that_is_dropped_unclosed_has_written_its_bytes(place):
    body = """
        waypost.start(key=KEY)
        open(1, "wb", closefd=False).write(b"first ")
        os.write(1, b"second")
        os._exit(0)
        """
    assert run_script(place, body).stdout == "first second"


def test_the_null_device_is_recorded_only_as_a_standard_stream(place):
    body = """
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        waypost.start(key=KEY)
        for file in os.devnull, os.open(os.devnull, os.O_WRONLY):
            print("private", file=open(file, "w"))
        print("public", file=open(1, "w", closefd=False))
        """
    run_script(place, body)
    assert place.output() == "public\n"


def test_what_a_signal_handler_prints_and_raises_during_a_print_is_not_lost(place):
    body = """
        import signal, time
        def interrupt(number, frame):
            sys.stderr.write("handled\\n")
            raise TimeoutError
        signal.signal(signal.SIGALRM, interrupt)
        waypost.start(key=KEY)
        sys.stdout = open(1, "w")
        def work():
            signal.setitimer(signal.ITIMER_REAL, 0.0002)
            while signal.getitimer(signal.ITIMER_REAL)[0]: print(end=any(x for x in "ab") * " ")
            time.sleep(0.01)
            print("swallowed", file=sys.stderr)
        for _ in range(200):
            try: work()
            except TimeoutError: pass
        """
    assert "swallowed" not in run_script(place, body).stderr
    assert place.output().count("handled") == 200
