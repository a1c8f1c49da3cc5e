"""Reading large trees, and a posterior sample here and on a Dask cluster that loses a worker."""

import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from timing import command, show

SCHOENUS = "Schoenus_efoliatus,Schoenus_nigricans"


def ladder(tips):
    joins = "".join(f",t{tip}:{tip - 1}):1" for tip in range(2, tips + 1))
    return "(" * (tips - 1) + "t1:1" + joins + ";"


def balanced(tips):
    """The age of a node is the logarithm of its size."""

    def below(count, first, top):
        age = (count - 1).bit_length()
        if count == 1:
            return f"t{first}:{top}"
        half = count // 2
        return f"({below(half, first, age)},{below(count - half, first + half, age)}):{top - age}"

    return below(tips, 0, (tips - 1).bit_length()) + ";"


def reading(folder, rounds):
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "tree.nwk")
        for shape in (balanced, ladder):
            rows.append([shape.__name__.capitalize()])
            for tips in (10_000, 30_000, 100_000, 300_000):
                path.write_text(shape(tips))
                rows[-1].append(str(command("check", path, cache=scratch)))
    show(["`check`", "10,000 tips", "30,000", "100,000", "300,000"], rows)


@contextmanager
def cluster(scratch):
    """A scheduler's address on loopback, and two worker processes."""
    import distributed

    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as local:
        words = [sys.executable, "-m", "dask", "worker", local.scheduler_address, "--nthreads=1"]
        words += [
            "--host=127.0.0.1",
            "--no-nanny",
            "--no-dashboard",
            f"--local-directory={scratch}",
        ]
        workers = [subprocess.Popen(words, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            yield local.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()


def run(folder, rounds):
    fit = ["fit", folder / "sedges_172_beast_posterior100.trees", "--shift", SCHOENUS]
    with tempfile.TemporaryDirectory() as scratch:
        command(*fit, "--thin", 50, cache=scratch)
        here = command(*fit, cache=scratch)
        label = f"{here.result['trees']['analysed']} posteriors"
        rows = [[f"{label}, warm cache", str(here), ""]]
        if find_spec("distributed"):
            out = Path(scratch, "out")

            def kill_midway(worker):
                while len(list(out.glob("checkpoint/*/*.npz"))) < 50:
                    time.sleep(0.1)
                worker.kill()

            with cluster(scratch) as (address, workers):
                threading.Thread(target=kill_midway, args=workers[:1], daemon=True).start()
                there = command(*fit, "--scheduler", address, "--out", out, cache=scratch)
                killed = workers[0].poll() is not None
            same = "identical" if there.result == here.result else "DIFFERENT"
            rows.append([f"On two new Dask workers, {int(killed)} killed midway", str(there), same])
    show(["`fit`, 172 sedges, a shift of unknown age", "Command", "`result.json`"], rows)
