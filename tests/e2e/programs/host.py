"""Uses CUDA through ctypes, which loads with RTLD_LOCAL and releases the GIL: host.py PLUGIN SCENARIO"""

import ctypes
import importlib
import sys
import threading

FAR = ctypes.c_long(1 << 42)
plugin = ctypes.CDLL(sys.argv[1])


def forward() -> None:
    plugin.plugin_launch(FAR)  # CAUSE


def fault() -> None:
    forward()  # OUTER
    print(plugin.cudaDeviceSynchronize())  # NOTICED


def fault_on_thread() -> None:
    thread = threading.Thread(target=fault)
    thread.start()
    thread.join()


def fault_in_backward() -> None:
    autograd = importlib.import_module("torch.autograd")  # the test provides a stand-in
    plugin.plugin_run(ctypes.c_long(0))
    print(autograd.backward(plugin.plugin_run_backward, FAR))  # BACKWARD


def healthy() -> None:
    print(plugin.plugin_run(ctypes.c_long(0)))


globals()[sys.argv[2]]()
