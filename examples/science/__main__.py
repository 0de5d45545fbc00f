import sys

import jitk
from jitk.cli.run import run

from . import PROGRAMS

agreements = []
for function, make_args in PROGRAMS.items():
    if function.__name__ in sys.argv or len(sys.argv) == 1:
        print(f"\n{function.__name__}: {function.__doc__}")
        agreements.append(run(jitk.jit(function), list(make_args(500)), {}))
sys.exit(not all(agreements))
