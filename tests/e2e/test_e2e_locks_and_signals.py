"""Threads at awkward moments: under the loader's lock, under a debugger, and after the main one has ended."""

import ctypes
import os
import signal
import subprocess
from pathlib import Path

from e2e_harness import lines_in, read_log, sim_only, unsanitized

pytestmark = [sim_only, unsanitized]


def compiled(run, name, source, *flags):
    path = run.folder / name
    path.with_suffix(".c").write_text(source)
    cuda = [f"-L{run.build}/sim", "-l:libcudart.so.13", "-l:libcuda.so.1", "-ldl"]
    subprocess.run(
        ["gcc", "-w", "-g", "-pthread", path.with_suffix(".c"), *flags, *cuda, "-o", path], check=True
    )
    return path


def test_a_constructor_may_allocate_while_another_thread_runs_out_of_memory(run):
    """Explaining a shortage opens NVML, which waits for the loader's lock, which the constructor holds.

    A first call, or a failed one of the runtime, would wait for that lock at an earlier point.
    """
    host = """
        volatile int step;
        void allocate(unsigned long size) { void* memory; cudaFree(0UL); cuMemAlloc_v2(&memory, size); }
        static void* fail_twice(void* unused) {
          allocate(1UL << 41);
          for (step = 1; step != 2;) usleep(1000);
          allocate(1UL << 42);
        }
        int main(int count, char** words) {
          unsigned long thread;
          allocate(64);
          pthread_create(&thread, 0, fail_twice, 0);
          while (step != 1) usleep(1000);
          dlopen(words[1], 2);
          pthread_join(thread, 0);
          return 1;
        }"""
    plugin = """
        extern volatile int step;
        __attribute__((constructor)) static void start() {
          allocate(4096UL);
          step = 2;
          usleep(500000);
          allocate(4096UL);
        }"""
    command = [
        compiled(run, "host", host, "-rdynamic"),
        compiled(run, "plugin.so", plugin, "-shared", "-fPIC"),
    ]
    assert [each["id"] for each in run.command(command).alarms] == ["out-of-memory"] * 2


def test_a_process_that_starts_cuda_after_its_main_thread_has_ended_is_known(run):
    source = """
        static void* work(void* unused) {
          sleep(1);
          void* memory;
          cudaMalloc(&memory, 64);
          cudaSetDevice(63);
          write(1, "ready\\n", 6);
          read(0, &unused, 1);
          exit(1);
        }
        int main() { unsigned long thread; pthread_create(&thread, 0, work, 0); pthread_exit(0); }"""
    program = compiled(run, "late", source)
    log = run.folder / "log.jsonl"
    with run.start([program, "word"], run.environment({"CUDATRACE_JSON": log}, [run.library])) as process:
        process.stdout.readline()
        status, _, complaint = run.cudatrace("status", str(process.pid))
        run.finish(process)
    assert status == 0, complaint
    about, *records = read_log(log)
    assert (about["executable"], about["command"]) == (str(program), [str(program), "word"])
    assert about["directory"] == str(run.folder)
    (error,) = [each for each in records if each.get("severity") == "error"]
    assert ("late.c", 6) in lines_in(error["stack"])


def test_the_watchdog_can_stop_for_a_debugger(run):
    """The watchdog blocks every signal, and a debugger hears of none that is blocked."""
    trace_me, go_on, set_options, follow_threads, any_thread = 0, 7, 0x4200, 8, 0x40000000
    libc = ctypes.CDLL(None)
    env = run.environment({"CUDATRACE_ON_ERROR": "stop", "CUDATRACE_HANG_SECONDS": 0.2}, [run.library])
    child = subprocess.Popen(
        [run.file("shared_runtime"), "fault_never_collected"],
        env=env,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: libc.ptrace(trace_me, 0, 0, 0),
    )
    trapped = []
    while True:
        thread, status = os.waitpid(-child.pid, any_thread)
        if os.WIFSTOPPED(status):
            if status >> 8 == signal.SIGTRAP and thread != child.pid:
                trapped.append(Path(f"/proc/{thread}/comm").read_text().strip())
            libc.ptrace(set_options, thread, 0, follow_threads)
            libc.ptrace(go_on, thread, 0, 0)
        elif thread == child.pid:
            break
    assert trapped == ["cudatrace"]
