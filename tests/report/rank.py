"""One rank of a job on the simulated driver, in which rank 1 faults: rank.py PLUGIN"""

import ctypes
import os
import sys

rank = int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
plugin = ctypes.CDLL(sys.argv[1])
plugin.plugin_run(ctypes.c_long(0))
if rank == 1:
    plugin.plugin_launch(ctypes.c_long(1 << 42))  # CAUSE
sys.exit(1 if plugin.cudaDeviceSynchronize() else 0)
