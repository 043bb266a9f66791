"""What programs ask of PyTorch's allocator: statistics, side streams, graphs, pools and shared tensors."""

import threading

import torch
import torch.multiprocessing as processes


def statistics():
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    values = torch.ones(1000, device="cuda")
    print("allocated", torch.cuda.memory_allocated() - before)
    assert torch.cuda.memory_reserved() >= torch.cuda.memory_allocated()
    del values
    print("left", torch.cuda.memory_allocated() - before, "peak", torch.cuda.max_memory_allocated() - before)


def side_streams():
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    total = torch.zeros(1 << 20, device="cuda")
    for turn in range(40):
        side.wait_stream(main)
        with torch.cuda.stream(side):
            part = torch.full_like(total, turn)
        main.wait_stream(side)
        torch.cuda._sleep(2_000_000)
        total += part
        # Without this, the wait at the top is what keeps the memory until the sum is done.
        if turn % 2:
            part.record_stream(main)
        del part
    print("streams", total.max().item(), total.min().item())


def graphs():
    weights, inputs = torch.eye(100, device="cuda") * 2, torch.ones(7, 100, device="cuda")
    inputs @ weights
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = ((inputs @ weights).relu() + 1).sum()
    for value in range(3):
        inputs.fill_(value)
        torch.cuda.empty_cache()
        graph.replay()
        print("graph", outputs.item())


def private_pool():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        values = torch.ones(1000, device="cuda")
    print("segments", len(pool.snapshot()))
    del values


def new_thread():
    def work():
        print("thread", torch.arange(1001, device="cuda").flip(0).remainder(9).unique().tolist())

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def add_one(values):
    values += 1
    torch.cuda.synchronize()


def sharing():
    values = torch.arange(1000, device="cuda")
    view = values[10:]
    child = processes.get_context("spawn").Process(target=add_one, args=(view,))
    child.start()
    child.join()
    print("shared", child.exitcode, values.sum().item())


if __name__ == "__main__":
    for part in (statistics, side_streams, graphs, private_pool, new_thread, sharing):
        part()
