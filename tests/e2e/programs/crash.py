"""Crashes after it has used CUDA: crash.py LIBRARY never|before|after read|abort|sent"""

import ctypes
import faulthandler
import os
import signal
import sys

library = ctypes.CDLL(sys.argv[1])
if sys.argv[2] == "before":
    faulthandler.enable(sys.stdout, all_threads=False)
library.start_cuda()
if sys.argv[2] == "after":
    faulthandler.enable(sys.stdout, all_threads=False)
print(signal.getsignal(signal.SIGSEGV), flush=True)
actions = {
    "read": library.read_gpu_memory,
    "abort": os.abort,
    "sent": lambda: os.system(f"kill -ABRT {os.getpid()}"),
}
actions[sys.argv[3]]()  # CAUSE
