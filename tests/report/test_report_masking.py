"""What `report` and `diff` print is safe to paste, and still of use."""

import json
import os
import random
import re
import shlex
import string
import subprocess
import sys

import pytest
from made_up_logs import Process, python_stack


@pytest.fixture
def shown(shell):
    """The JSON report of one process."""
    return lambda process: json.loads(shell.report(shell.write_logs([process]), "--json"))


def setup_value(report, name):
    return next(fact["value"] for fact in report["setup"] if fact["name"] == name)


def check(example, mask):
    """In an example, «…» marks what must be masked. All else must stay."""
    assert mask(re.sub("[«»]", "", example)) == re.sub("(?s)«.*?»", "<masked>", example)


@pytest.mark.parametrize(
    "example",
    [
        "app --api-key «hunter2» «more» --batch-size 32 --lr=1e-4 --gpus 0,1 -n 1000000 -j8 --amp true",
        "app --name «plain» --name=«plain» «positional» 17 «123456789012» --max-tokens 512",
        "app -p «hunter2» -p«hunter2» -p«4711» -p «4711» -P=«4711» -u «me:pw» -bs 64",
        "app --pin «4711» «4712» --passCode=«471100» --account-id «4711» --key-dim 64 «db.password» «4711»",
        "app --pin-memory 12 --peer «10.9.8.7» --peer=«10.9.8.7:80» --token «--aB3dE5gH7jK9» -x«Y2zW4»",
        "app --model meta-llama/Llama-3.1-8B --dtype=torch.bfloat16 --device cuda:0 «more» --tokenizer=bpe",
        "app --model «https://a.example/m» --model «a.example/m» --device «10.9.8.7» --backend «me:pw»",
        "app --model «hf_aB3dE5gH7jK9mN1pQ3» --model «0123456789abcdef01234567» --model-key «plain»",
        "app --model_name_or_path /opt/models/gpt2 --adam_beta1 0.9 --input «notes.py» -m «plain»",
        "app model=resnet50 +trainer.epochs=3 db.url=«x» --env=«A=b» «c2VjcmV0cGFzcw==» --password «ab=cd»",
        "python3.11 -u -X «dev» train.py «other.py» --seed 1",
        "python -c «run(1)» «x.py»",
        "python -m lab.train «data.py» --steps 5",
        "python -m torch.distributed.run --nproc_per_node=8 --master_addr «head» train.py --tag «x»",
        "accelerate launch --config_file «a.yaml» --mixed_precision bf16 src/train.py",
        "env A=«b» CUDA_VISIBLE_DEVICES=0,1 NCCL_DEBUG=INFO srun -A «lab» mpirun -np 4 ./solver «input»",
        "vllm serve Qwen/Qwen2.5-7B --api-key «plain»",
        "app --token «-aB3» --password «--hunter2» --use-auth-token --batch-size 32 --no-auth -n 4",
        "python -mtorch.distributed.run train.py",
        "python - «notes.py»",
        "uv run «https://a.example/x.py»",
    ],
)
def test_a_command_keeps_only_what_is_harmless(shown, example):
    check(example, lambda line: setup_value(shown(Process(command=line.split())), "command"))


@pytest.mark.parametrize(
    "words, expected",
    [
        (
            ["app", "--config", '{"a": ["b"]}', "curl -u me:pw x", "--a b"],
            ["app", "--config", *["<masked>"] * 3],
        ),
        (["python train.py --tag plain"], ["python train.py --tag <masked>"]),
        (
            ["bash", "-lc", "A='b c' python x.py --seed 1 --tag \"d --e\" && echo f | login\nplain"],
            [
                "bash",
                "-lc",
                "A=<masked> python x.py --seed 1 --tag <masked> && <masked> <masked> | <masked>\n<masked>",
            ],
        ),
    ],
)
def test_words_with_spaces_are_no_way_round(shown, words, expected):
    assert shlex.split(setup_value(shown(Process(command=words)), "command")) == expected


@pytest.mark.parametrize(
    "example",
    [
        "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True,max_split_size_mb:128",
        "CUDA_VISIBLE_DEVICES=GPU-8932f937-d72c-4106-c12f-20bd9faed9f6,1",
        "TORCH_CUDA_ARCH_LIST=8.0;9.0+PTX",
        "CUBLAS_WORKSPACE_CONFIG=:4096:8",
        "NCCL_SOCKET_IFNAME=^lo,docker0",
        "CUDNN_VERSION=8.9.7.29",
        "CUDA_CACHE_MAXSIZE=4294967296",
        "LD_LIBRARY_PATH=/usr/local/cuda/lib64::/opt/acme/lib",
        "XLA_FLAGS=--xla_gpu_autotune_level=2 --xla_dump_to=«/x»",
        "TORCH_TEAM=«plain»",
        "TORCH_PIN=«4711»",
        "NCCL_COMM_ID=«10.1.2.3:9»",
        "NCCL_DEBUG=«https://a.example»",
        "TRITON_CACHE_DIR=«s3://bucket/x»",
    ],
)
def test_a_variable_keeps_only_what_is_harmless(shown, example):
    name, value = example.split("=", 1)
    check(value, lambda text: setup_value(shown(Process(variables={name: text})), name))


def masked_source(shown, line, file):
    stack = [{"file": file, "line": 1, "python": file.endswith(".py"), "own": True, "source": line}]
    return shown(Process().finding("gpu-fault", 1, stack=stack))["findings"][0]["stack"][0]["source"]


@pytest.mark.parametrize(
    "file, example",
    [
        ("a.py", """x = get("«a»", '«b»', rb'«c\\'d»', "").to("cuda:0") // 2  # «it's a note»"""),
        ("a.py", '''f("""«a "b" c»""", 1) if key is not None else g(key=k, pin=«4711», n=4096)'''),
        ("a.py", """print(f"«loss »{loss.item():.3f}« {{a}} »{d["«b»"]}", ada)"""),
        ("a.py", 'run(1, "«cut off by an earlier rele…»'),
        ("a.py", 'run(1, """«goes on below»'),
        ("a.py", '«end of a text""", run(1))»'),
        ("a.py", '«end=""", run(1))»'),
        ("a.py", '«end", run(1))»'),
        ("a.py", "«inside an f-string {run(1)}»"),
        ("a.cu", """k<<<1'000, 1>>>(L"«a»", '«"»', u8R"x(«b)" c»)x"); /* «it's»*/ f(a / *b); // «"d»"""),
        ("a.cu", """printf(PREFIX "«%d»", «0x0123456789abcdef0123456789»);"""),
        ("a.cu", "«end of a comment */ run(1);»"),
        ("a.cu", '«end of a text)", run(1));»'),
        ("a.f90", "«call run(1) ! a note»"),
    ],
)
def test_a_source_line_keeps_only_its_code(shown, file, example):
    check(example, lambda line: masked_source(shown, line, file))


@pytest.mark.parametrize(
    "statement",
    [
        '("""\nhunter2 = """, cuda.cudaSetDevice(7), """hunter2""")',
        "f'''\nhunter2 {cuda.cudaSetDevice(7)}\n'''",
        '("a\\\nhunter2", cuda.cudaSetDevice(7))',
        f'("{"hunter2" * 50}", cuda.cudaSetDevice(7))',
    ],
    ids=["triple quotes", "f-string", "backslash", "long"],
)
def test_the_code_beside_a_literal_is_shown_wherever_that_began(shell, statement):
    start = "import ctypes  # it's\ncuda = ctypes.CDLL('libcudart.so.13')\n"
    (shell.folder / "job.py").write_text(f"{start}{statement}\nexit(1)\n")
    shell.cudatrace(
        "run", "--out", "out", "--", sys.executable, "job.py", LD_LIBRARY_PATH=shell.build / "sim"
    )
    report = (shell.folder / "out/report.md").read_text()
    assert "cuda.cudaSetDevice(7)" in report and "hunter2" not in report
    assert "hunter2" in shell.report("out", "--no-redact")


@pytest.mark.parametrize(
    "example",
    [
        "CUDA out of memory. Tried to allocate 20.00 GiB (GPU 0; 79.1 GiB), with CUDA_LAUNCH_BLOCKING=1",
        "mat1 and mat2 cannot be multiplied (32x128 and 64x10); it's torch.float16 on cuda:0, size=[3, 4]",
        "CUBLAS_STATUS_NOT_INITIALIZED from `cublasCreate(handle)` at /opt/a/b.cpp:12, error code 700",
        """no key '«it's plain»', b'«plain»' or "«a \\" b»" in “«plain»”, `«plain»` and '«cut off»""",
        "cannot reach «https://a.example/x?y=z», «db.example», «10.9.8.7:80», «fe80::1» or «me@a.example»",
        "refused «hunter2», «PLAINTEXT», «me:plain», «pl@in!text», «xKqPzLmWvB» and «wJalrXUtnFEMI/K7MDENG»",
        "the password is «plain», token: «plain», name=«plain», pin «4711», header Bearer «plain»",
        "key: «correct horse battery», and the secret is «tiger lily». Try again",
        "'NoneType' on an H100; try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
        "closed by remote peer «acmeprod<50012»> at once",
        "refused «swordfish» for the token of this job",
    ],
)
def test_a_message_keeps_only_plain_words(shell, example):
    def mask(text):
        process = Process(command=["app", "--password", "swordfish"]).add("message", text=text)
        return re.search("(?m)^cudatrace: (.*)", shell.report(shell.write_logs([process])))[1]

    check(example, mask)


@pytest.mark.parametrize(
    "path, expected",
    [
        ("/home/ada/job/lib", "~/job/lib"),
        ("/home/adam/job", "/home/<user>/<dir1>"),
        ("/scratch/ada/adam/ada_2", "/scratch/<user>/adam/<user>_2"),
        ("/lustre/asmith/ASmithData", "/lustre/<user>/<user>Data"),
        ("/mnt/c/Users/Jane Doe/lib", "/mnt/c/Users/<user>/lib"),
        ("/mnt/c/Users/O'Neil, Pat (lab)/lib", "/mnt/c/Users/<user>/lib"),
        ("/opt/home/józef.kowal/lib", "/opt/home/<user>/lib"),
        ("/global/homes/b/bjones/lib", "/global/homes/b/<user>/lib"),
        ("/gpfs/bio lab/bjones/envs/py311/lib", "/gpfs/<dir1>/<dir2>/envs/py311/lib"),
        ("/data/u123456/site-packages/nvidia/acme", "/data/<dir1>/site-packages/nvidia/acme"),
        ("/tmp/torchinductor_bjones/ab", "/tmp/torchinductor_<user>/ab"),
        ("/opt/node0/cuda-12.4", "/opt/<host1>/cuda-12.4"),
    ],
)
def test_a_path_names_nobody_wherever_it_stands(shown, path, expected):
    file, masked = f"{path}/libk.so", f"{expected}/libk.so"
    process = Process(sudo_user="asmith", variables={"LD_LIBRARY_PATH": f"/lib:{path}"}).add(
        "library", path=file
    )
    process.finding(
        "gpu-fault",
        1,
        summary=f"{file} is old",
        fix=f"Remove {path}.",
        module=file,
        stack=[{"module": file}],
        assertion={"text": "i < n", "file": file},
        call={"name": "cuModuleLoad", "arguments": {"fname": f'"{file}"'}},
    )
    report = shown(process)
    (finding,) = report["findings"]
    assert (finding["summary"], finding["fix"]) == (f"{masked} is old", f"Remove {expected}.")
    assert finding["module"] == finding["stack"][0]["module"] == finding["assertion"]["file"] == masked
    assert finding["call"]["arguments"] == {"fname": f'"{masked}"'}
    assert (setup_value(report, "libk.so"), setup_value(report, "LD_LIBRARY_PATH")) == (
        masked,
        f"/lib:{expected}",
    )


@pytest.mark.parametrize(
    "example",
    [
        'index < size && "index out of bounds for «hunter2»"',
        'CUDA_VISIBLE_DEVICES="0,1" hides it, as does "GPU-8932f937-d72c"',
        "cuRAND 10.3.5.147 at «10.9.8.7»:80 and «https://a.example/x»; see https://pytorch.org/get-started.",
        "cannot load kernels.cubin«?sig=plain» from there",
        "read/write at 3 GiB/s in torch/utils/data/loader.py:7 and /dev/nvidiactl",
    ],
)
def test_a_finding_keeps_its_own_words(shown, example):
    check(
        example, lambda text: shown(Process().finding("gpu-fault", 1, summary=text))["findings"][0]["summary"]
    )


def test_names_that_only_a_sentence_has_are_masked(shown):
    texts = {
        "in /mnt/c/Users/Jane Doe or /Users/jan van dam/x.cu": "in /mnt/c/Users/<user> or /Users/<user>/x.cu",
        "node0 and node0.lab.example, at ada_job.py:6": "<host1> and <host1>, at <user>_job.py:6",
        "process 12 (bjones (a)) holds 1 GiB": "process 12 holds 1 GiB",
        "process 13 (python3) holds 1 GiB": "process 13 (python3) holds 1 GiB",
    }
    details = [{"label": "row", "text": text} for text in texts]
    (finding,) = shown(Process().finding("gpu-fault", 1, details=details, thread_name="bjones"))["findings"]
    assert [detail["text"] for detail in finding["details"]] == list(texts.values())
    assert finding["thread_name"] == "<masked>"


@pytest.mark.parametrize("word", ["scatter", "conv2d_v7", "hang", "illegal", "hf_aB3dE5gH7jK9mN1pQ3"])
def test_kernels_functions_and_ids_are_never_masked(shown, word):
    process = Process(
        user=word, host=word, home=f"/home/{word}", command=[word, "--key", word, "--pin", "4096"]
    )
    summary = f"{word} read an illegal address, 4096 bytes on"
    stack = [{**python_stack(6, f'{word}(load("{word}"))')[0], "function": word}]
    report = shown(process.finding("hang", 1, kernel=f"void {word}(int*)", summary=summary, stack=stack))
    (finding,) = report["findings"]
    assert (finding["id"], finding["kernel"], finding["summary"]) == ("hang", f"void {word}(int*)", summary)
    assert (finding["stack"][0]["function"], finding["stack"][0]["source"]) == (word, stack[0]["source"])
    assert report["processes"][0]["host"] == "<host1>"


def test_a_package_keeps_its_files_whatever_the_user_is_called(shown):
    stack = [{"file": "/home/adam/site-packages/torch/optim/adam.py"}, {"file": "/home/adam/adam_job.py"}]
    process = Process(user="adam", home="/home/adam").finding("hang", 1, summary="at adam.py:7", stack=stack)
    (finding,) = shown(process)["findings"]
    assert finding["summary"] == "at adam.py:7"
    assert [frame["file"] for frame in finding["stack"]] == [
        "~/site-packages/torch/optim/adam.py",
        "~/<user>_job.py",
    ]


def test_the_flight_recorder_names_nobody(shell):
    shell.steps(
        "begin", "launch=rain", "raise=9", CUDATRACE_FLIGHT_RECORDER=1, USER="rain", HOME="/home/train"
    )
    assert "rain on GPU 0, default stream, from train.py:6" in shell.report(".")
    log = shell.folder / "log.jsonl"
    log.write_text(log.read_text().replace('"user":"rain"', '"user":"train.py"'))
    assert "default stream, from <user>:6" in shell.report(".")


def test_diff_sees_what_it_does_not_show(shell):
    def run(name):
        process = Process(command=["app", "--tag", name], variables={"TORCH_TEAM": name})
        return shell.write_logs([process.call("cuModuleLoad", fname=f'"{name}"')], name[-1])

    runs = run("hunter2"), run("hunter3")
    for form in ([], ["--json"]):
        result = shell.cudatrace("diff", *runs, *form)
        assert result.returncode == 1 and "hunter" not in result.stdout
        assert all(part in result.stdout for part in ("--tag <masked>", "TORCH_TEAM", "cuModuleLoad"))
        assert "hunter3" in shell.cudatrace("diff", *runs, *form, "--no-redact").stdout


def test_generated_keys_show_nowhere(shell):
    generator = random.Random(1)
    for number in range(30):
        key = "".join(generator.choices(string.ascii_letters + string.digits, k=generator.randint(20, 3000)))
        words = [key, f"--a={key}", f"-k{key}", f"--{key}", f"{key}=1", f"a={key}", "--model", key]
        process = Process(command=["app", *generator.sample(words, 8)], variables={"NCCL_ALGO": key})
        process.add("message", text=f"bad {key}").add("run", command=["sh", "-c", " ".join(words)], host="a")
        process.finding("gpu-fault", 1, stack=python_stack(6, f"f('{key}')  # {key}"), thread_name=key)
        logs = shell.write_logs([process], f"logs{number}")
        assert key[:12] not in shell.report(logs) + shell.report(logs, "--json")
        assert key[:12] in shell.report(logs, "--no-redact")


def test_a_generated_file_may_have_spaces_in_its_path(shell):
    row = {"label": "generated", "text": "/data/acme bank/secret deal/cache/call.py:12"}
    report = shell.report(shell.write_logs([Process().finding("gpu-fault", 1, details=[row])]))
    assert "call.py:12" in report and not re.search("acme|bank|secret deal|deal/", report)


def test_any_text_can_be_masked(shell):
    generator = random.Random(1)
    parts = [
        *"\"'`\\/:=-{}()<>#*.,~+ \n",
        '"""',
        "f'",
        'R"',
        "://",
        "--",
        "é",
        "…",
        "a",
        "1",
        "home",
        "sh",
        "-c",
    ]

    def text():
        return "".join(generator.choices(parts, k=generator.randint(0, 8)))

    job = []
    for rank in range(400):
        variables = dict.fromkeys(["XLA_FLAGS", "LD_PRELOAD", "NCCL_ALGO", "CUDA_VERSION"], text())
        process = Process(rank, user=text(), home=text(), host=text(), variables=variables)
        process.add("run", command=[text(), "sh", "-c", text(), "--model", text(), text()], host="a")
        stack = [*python_stack(6, text()), {"file": text() + ".cu", "source": text()}]
        job.append(process.add("message", text=text()).finding("hang", 1, summary=text(), stack=stack))
    assert len(json.loads(shell.report(shell.write_logs(job), "--json"))["processes"]) == 400


def test_another_users_process_is_not_named(shell):
    is_root = os.geteuid() == 0
    with shell.start("cat", stdin=subprocess.PIPE, user=65534 if is_root else None) as child:
        pid = child.pid if is_root else 1
        if os.stat(f"/proc/{pid}").st_uid == os.geteuid():
            pytest.skip("no process of another user is in sight")
        result = shell.cudatrace("doctor", LD_LIBRARY_PATH=shell.build / "cpu_gpu", CPU_GPU_HOLDER=pid)
    assert f"pid {pid} (1.5 GiB)" in result.stdout


def test_a_generated_files_path_is_masked_whole(shown):
    details = [{"label": "generated", "text": "/data/acme bank/secret deal/cabc.py:12"}]
    (finding,) = shown(Process().finding("gpu-fault", 1, details=details))["findings"]
    assert finding["details"][0]["text"].endswith("/cabc.py:12")
    assert not re.search("acme|bank|secret|deal", finding["details"][0]["text"])
