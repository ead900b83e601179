"""Time the whole `trustlayer verify` process: on many receipts, on two cores, and on one receipt.

Usage: python benchmarks/verify.py [RECEIPTS]    (default: 100000; Linux or macOS)
"""

import compileall
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trustlayer as tl

from accept import call, cast, chain
from peers import floor_libsodium, timed

IMPORTS = """
import cbor2, click, nacl.bindings, pydantic
class Model(pydantic.BaseModel):
    field: int
"""


def write_receipts(folder, count):
    """Each for its own call, under one chain of three links. Returns the trust, as flags."""
    agents, service = cast(), tl.Agent.create("service")
    gate = tl.Verifier(service.id, tl.Trust([agents[0].id]), tl.MemoryStore())
    grant, sizes = chain(agents), {"one": 1, "half": count // 2, "all": count}
    files = {name: (folder / f"{name}.tl").open("w") for name in sizes}
    for number in range(count):
        request = gate.accept(call(agents[3], service, grant, number), tl.Call)
        line = f"{service.receipt(request, 'success', result=b'text')}\n"
        for name, size in sizes.items():
            if number < size:
                files[name].write(line)
    for file in files.values():
        file.close()
    return ["--root", agents[0].id, "--peer", service.id]


def seconds(*command):
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def run(*command, output=os.devnull):
    """Its time in floors, the floor in microseconds, and its peak memory in bytes.

    Ten times a second the process is stopped while the floor is timed, since a shared machine
    changes speed during a run.
    """
    floor, floors, worked = floor_libsodium(100), [], 0.0
    with open(output, "w") as file:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, command)], stdout=file, process_group=0
        )
    try:
        while True:
            time.sleep(0.1)
            ended, status, usage = os.wait4(process.pid, os.WNOHANG)
            if ended:
                break
            os.killpg(process.pid, signal.SIGSTOP)
            worked += time.perf_counter() - start
            floors.append(timed(*floor))
            start = time.perf_counter()
            os.killpg(process.pid, signal.SIGCONT)
    except KeyboardInterrupt:  # which does not reach another process group
        os.killpg(process.pid, signal.SIGKILL)
        raise
    worked += time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"exit {process.returncode}: {command}")
    micros = statistics.harmonic_mean(floors or [timed(*floor)])  # the mean speed over the run
    return (
        worked * 1e6 / micros,
        micros,
        usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
    )


def report(what, figure, unit, target, *, at_least=False):
    met = figure >= target if at_least else figure <= target
    print(f"{what:34} {figure:7.2f} {unit:16} target {target:4}  {'met' if met else 'MISSED'}")


def main(folder, count):
    # As after `pip install`, whatever this shell's settings are.
    compileall.compile_dir(Path(tl.__file__).parent, quiet=1)
    os.environ.pop("PYTHONUNBUFFERED", None)
    # In a process of its own, since a child's peak memory starts from its parent's.
    written = subprocess.check_output([sys.executable, __file__, str(count), folder], text=True)
    verify = ["-m", "trustlayer", "verify", *written.split()]
    _, _, half_memory = run(*verify, folder / "half.tl")
    one_core, floor, memory = run(*verify, folder / "all.tl", output=folder / "1.txt")
    two_cores, _, _ = run(*verify, folder / "all.tl", "--jobs", 2, output=folder / "2.txt")
    quiet, _, _ = run(*verify, folder / "all.tl", "--quiet")
    if (folder / "1.txt").read_bytes() != (folder / "2.txt").read_bytes():
        raise SystemExit("--jobs changed the output")
    pairs = [(seconds(*verify, folder / "one.tl"), seconds("-c", IMPORTS)) for _ in range(21)]
    ours, imports = map(statistics.median, zip(*pairs, strict=True))
    print(f"{count} receipts in {one_core * floor / 1e6:.1f} s; floor {floor:.1f} us")
    print(f"one receipt in {ours * 1000:.0f} ms; the imports alone {imports * 1000:.0f} ms")
    report("each receipt, with its tree drawn", one_core / count, "x floor", 3.5)
    report("each receipt, --quiet", quiet / count, "x floor", 3.5)
    report("--jobs 2", one_core / two_cores, "x as fast", 1.6, at_least=True)
    report("each further receipt", (memory - half_memory) / (count - count // 2), "bytes", 200)
    report("one receipt, whole process", ours / imports, "x the imports", 1.3)


if __name__ == "__main__":
    receipts = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    if len(sys.argv) > 2:
        print(*write_receipts(Path(sys.argv[2]), receipts))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch), receipts)
