"""Whose rank a process takes, where Slurm's variables reach processes that are not its tasks."""

import pytest

BATCH = {"SLURM_PROCID": 0, "SLURM_LOCALID": 0, "SLURM_NODEID": 0, "SLURM_NTASKS": 4}
STEP = {**BATCH, "SLURM_STEP_ID": 0}
SECOND_NODE = {**STEP, "SLURM_PROCID": 5, "SLURM_LOCALID": 1, "SLURM_NODEID": 1}


@pytest.mark.parametrize(
    "variables, rank",
    [
        (BATCH, None),
        ({**BATCH, "SLURM_STEP_ID": 4294967290}, None),  # the shell of salloc
        ({**BATCH, "LOCAL_RANK": 3}, 3),
        ({**BATCH, "LOCAL_RANK": 3, "NODE_RANK": 1}, None),
        (STEP, 0),
        ({**STEP, "LOCAL_RANK": 3}, 3),  # a worker that the task started
        (SECOND_NODE, 5),
        ({**SECOND_NODE, "LOCAL_RANK": 1}, 5),
        ({**SECOND_NODE, "LOCAL_RANK": 0}, 5),  # as scripts set it when each task sees one GPU
        ({**SECOND_NODE, "LOCAL_RANK": 2}, None),
    ],
)
def test_slurms_rank_is_only_for_its_tasks(shell, variables, rank):
    shell.steps("error=x", **variables)
    assert shell.log()[0].get("rank") == rank
