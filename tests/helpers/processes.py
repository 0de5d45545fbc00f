"""Scripts in processes of their own."""

import subprocess
import sys
import time

# Prints the runs of the compiler, the calls that NumPy did, and the heavy modules that were imported.
SCRIPT = """
import sys, numpy as np, jitk
f, size = jitk.jit(lambda x, a, n: (np.sqrt(x) * a + 81, (n + 1) ** 2 - n * n)), int(sys.argv[1])
for _ in range(2):
    assert f(np.full(size, 4.0), float(size), np.arange(9))[0][-1] == 2 * size + 81
print(f.stats.compiles, f.stats.numpy_calls, *sorted({"sympy", "scipy", "tqdm", "pygments"} & set(sys.modules)))
"""
# The same without the algebra, which makes it quicker.
QUICK = SCRIPT.replace("(n + 1) ** 2 - n * n", "n")


def start(size=100, script=QUICK, **options):
    command, pipe = [sys.executable, "-W", "always::RuntimeWarning", "-c", script, str(size)], subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, **options)


def finish(process):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    return output.split(), errors


def run(*args, **options):
    output, errors = finish(start(*args, **options))
    assert "RuntimeWarning" not in errors
    return output


def compiler(folder, text):
    (path := folder / "my cc").write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return f"'{path}'"


def wait_for(path):
    deadline = time.monotonic() + 60
    while not (path.exists() and path.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return int(path.read_text().split()[0])
