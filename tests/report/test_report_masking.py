"""What `report` and `diff` print is safe to paste."""

import json
import re

import pytest
from made_up_logs import Process, python_stack


@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", "hunter2"],
        ["--HF_TOKEN=hunter2"],
        ["--password=two words hunter2"],
        ["db.password=hunter2"],
        ["--env=WANDB_API_KEY=hunter2"],
        ["sh", "-c", "AWS_SECRET_ACCESS_KEY='a hunter2' python x.py"],
        ["sh", "-c", "python x.py --seed 1 --token hunter2"],
        ["--config", '{"lr": 1, "auth_token": "hunter2"}'],
        ["-H", "Authorization: Bearer hunter2"],
        ["postgres://me:hunter2@db/x"],
        ["mysql://me:a@hunter2@db/x"],
        ["s3://key:a/hunter2@bucket"],
        ["--init-method", "tcp://hunter2.example:29500"],
        ["-u", "me:hunter2"],
        ["-H", "hunter2:4,other:4"],
        ["https://store/x?v=1&token=hunter2"],
        ["https://store/x?sig=hunter2"],
        ["hf_" + "hunter2" * 5],
        ["--master_addr", "hunter2"],
        ["--data=/home/hunter2/set"],
    ],
)
def test_secrets_in_the_command_line_are_masked(shell, words):
    logs = shell.write_logs([Process(command=["run", *words, "--max-tokens", "512", "--tokenizer=bpe"])])
    assert "hunter2" not in shell.report(logs)
    assert "--max-tokens 512 --tokenizer=bpe" in shell.report(logs)
    assert "hunter2" in shell.report(logs, "--no-redact")


def test_names_are_masked_everywhere_but_not_inside_words(shell):
    process = Process(
        0, variables={"LD_LIBRARY_PATH": "/home/ada/lib:/scratch/ada/lib", "NCCL_COMM_ID": "10.1.2.3:9"}
    )
    source = 'adam(key=k, api_key="hunter2")'
    process.finding("gpu-fault", 1, summary="node0 and node0.lab.example", stack=python_stack(6, source))
    report = shell.report(shell.write_logs([process]))
    assert not re.search(r"\bada\b|node0|lab\.example|10\.1\.2\.3", report)
    assert "~/lib:/scratch/<user>/lib" in report and "<host1> and <host1>" in report
    assert 'adam(key=k, api_key="<secret>")' in report


def test_the_report_is_masked_but_keeps_its_fixed_words(shell):
    process = Process(
        host="hang", command=["train", "--api-key", "abc"], variables={"NCCL_SOCKET_ADDR": "10.1.2.3"}
    )
    logs = shell.write_logs([process.finding("hang", 60)])
    masked = json.loads(shell.report(logs, "--json"))
    assert (masked["findings"][0]["id"], masked["processes"][0]["host"]) == ("hang", "<host1>")
    plain = shell.report(logs, "--json", "--no-redact")
    for private in ("/home/ada", "abc", "10.1.2.3"):
        assert private in plain and private not in json.dumps(masked)
