"""Usage: python_scenarios.py NAME. Each scenario runs in every Python under test, and asserts for itself."""

import asyncio
import ctypes
import gc
import os
import random
import sys
import threading

from stack_probe import capture, frames, library, python_frames, real_frames


def check():
    stack, expected = capture(), real_frames(sys._getframe())
    assert python_frames(stack) == expected, (python_frames(stack), expected)
    return stack


def define(source, file):
    names = {"check": check, "capture": capture}
    exec(compile(source, file, "exec"), names)
    return names


def in_thread(function):
    result = []
    thread = threading.Thread(target=lambda: result.append(function()))
    thread.start()
    thread.join()
    return result[0]


def kinds_of_frame():
    class Thing:
        def __init__(self):
            check()

        @property
        def value(self):
            return check()

    def generator():
        yield check()
        yield [check() for _ in range(2)]

    async def coroutine():
        await asyncio.sleep(0)
        check()

    def recurse(depth):
        return recurse(depth - 1) if depth else check()

    # Often enough for the interpreter to specialise the calls.
    for _ in range(80):
        assert Thing().value
        list(generator())
    asyncio.run(coroutine())
    recurse(100)
    in_thread(check)
    assert len({check() for _ in range(5)}) == 1


def line_tables():
    chance = random.Random(1)
    pieces = [
        "check()",
        "x = [" + "y, " * 200 + "]",
        "\n" * 300,
        "max(\n0,\n\ncheck(),\n)",
        "for _ in 'ab': check()",
    ]
    for _ in range(20):
        define("y = 0\n" + "\n".join(chance.choices(pieces, k=12)), "lines.py")


def names_outside_ascii():
    class Text(str):
        pass

    for file in [
        "/données/é.py",
        "/数据/训练.py",
        "/🚀/a.py",
        os.fsdecode(b"/caf\xe9/a.py"),
        Text("/sub/é.py"),
    ]:
        define("def größe_数():\n  check()\ngröße_数()", file)


def reused_code_objects():
    def once(number):
        names = define("\n" * (number % 3) + "def f(): return capture()", f"made{number:03}.py")
        result = names["f"](), id(names["f"].__code__)
        names.clear()
        gc.collect()  # without the GIL, only the collector frees code
        return result

    made = [once(number) for number in range(200)]
    assert len({address for _, address in made}) < 100, "no address was reused"
    for number, (stack, _) in enumerate(made):
        assert python_frames(stack)[0] == ("f", f"made{number:03}.py", 1 + number % 3)


def merged_order():
    stacks = []

    def inner():
        stacks.append(capture())
        return 0

    def callback():
        return inner()

    def outer():
        library.probe_call(ctypes.CFUNCTYPE(ctypes.c_int)(callback))

    outer()
    found = frames(stacks[0])
    order = [frame.function for frame in found if not frame.module or frame.function == "ffi_call"]
    assert order == ["ffi_call", "inner", "callback", "ffi_call", "outer", "merged_order", "<module>"], order
    assert not [frame for frame in found if "stack_probe" in frame.module or "PyEval" in frame.function]
    assert next(frame.function for frame in found if frame.owner == "user") == "inner"


def finalisation():
    class Late:
        def __del__(self, capture=capture, describe=library.probe_describe, leave=os._exit):
            leave(0 if b"\t__del__\t" in describe(capture()) else 1)

    def forever():
        while True:
            capture()

    for _ in range(3):
        threading.Thread(target=forever, daemon=True).start()
    sys.late = Late()
    sys.exit(2)


class Backward:
    """A thread that waits where PyTorch's backward() does."""

    def __init__(self, script):
        engine = define("def _engine_run_backward(wait): wait()", "/v/site-packages/torch/autograd/graph.py")
        train = define("def train(backward, wait):\n  backward(wait)", script)["train"]
        entered, self.release = threading.Event(), threading.Event()

        def wait():
            library.probe_count_call()
            capture()  # the launch that fills the first gradient
            entered.set()
            self.release.wait()

        self.thread = threading.Thread(target=train, args=(engine["_engine_run_backward"], wait))
        self.thread.start()
        entered.wait()

    def finish(self):
        self.release.set()
        self.thread.join()
        library.probe_count_call()


def backward_line():
    def claimed():
        return [(file, line) for name, file, line in python_frames(capture()) if name == "train"]

    def autograd_thread():
        ctypes.CDLL(None).prctl(15, b"pt_autograd_0")
        seen = [claimed()]
        first = Backward("first.py")
        seen += [claimed(), claimed(), in_thread(lambda: ctypes.CDLL(None).prctl(15, b"other") or claimed())]
        second = Backward("second.py")
        seen.append(claimed())
        first.finish()
        seen.append(claimed())
        second.finish()
        return [*seen, claimed()]

    first, second = [("first.py", 2)], [("second.py", 2)]
    seen = in_thread(autograd_thread)
    assert seen == [[], first, first, [], [], second, []], seen


def backward_among_busy_threads():
    stop = threading.Event()

    def churn():
        while not stop.is_set():
            in_thread(lambda: define("def f(n): return n and f(n - 1)\nf(300)", "churn.py"))

    def autograd_thread():
        ctypes.CDLL(None).prctl(15, b"pt_autograd_0")
        stacks = set()
        for _ in range(300):
            library.probe_count_call()
            stacks.add(capture())
        return stacks

    sys.setswitchinterval(1e-5)
    waiter = Backward("steady.py")
    busy = threading.Thread(target=churn)
    busy.start()
    stacks = in_thread(autograd_thread)
    stop.set()
    busy.join()
    waiter.finish()
    files = {file for stack in stacks for _, file, _ in python_frames(stack)}
    assert "steady.py" in files
    assert "churn.py" not in files


def same_code_in_many_threads():
    """Without the GIL, each thread runs its own copy of the bytecode."""
    together, taken = threading.Barrier(20), []

    def work():
        together.wait(60)
        for _ in range(50):
            taken.append((capture(), real_frames(sys._getframe())))
            taken.append((capture(), real_frames(sys._getframe())))
        together.wait(60)

    threads = [threading.Thread(target=work) for _ in range(together.parties)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(taken) == 100 * together.parties
    for stack, expected in taken:
        assert python_frames(stack) == expected


def native_frames_only():
    found = frames(capture())
    assert all(frame.module for frame in found)
    assert any(frame.function == "ffi_call" for frame in found)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
