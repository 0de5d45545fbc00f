import argparse
import sys
from collections.abc import Callable

from .measurements import (
    accuracy,
    calls_back,
    cliffs,
    gpu,
    limits,
    loops,
    mixed,
    new_data,
    overheads,
    ragged,
    scaling,
    sizes,
    speed,
    symbolic,
    transforms,
)
from .programs.algorithms import ALGORITHMS
from .programs.catalogue import GROUPS, PROGRAMS
from .programs.everyday import EVERYDAY


def _research() -> None:
    from .programs.research import RESEARCH  # no other section needs pandas and xarray

    new_data.report(RESEARCH)


def _unseen() -> None:
    from .programs.unseen import UNSEEN

    new_data.report(UNSEEN)


SECTIONS: dict[str, Callable[[], object]] = {
    "loops": loops.report,
    "loops-start-up": loops.first_calls,
    "serial": loops.serial,
    "containers": loops.algorithms,
    "containers-start-up": lambda: loops.first_calls(ALGORITHMS),
    "calls-back": calls_back.report,
    "spellings": loops.spellings,
    "time-steps": loops.time_steps,
    "mixed": mixed.report,
    "mixed-start-up": mixed.first_calls,
    "derivative-costs": mixed.derivative_costs,
    "libraries": mixed.libraries,
    "start-up": overheads.start_up,
    "never-slower": overheads.never_slower,
    "algorithms": lambda: new_data.report(ALGORITHMS),
    "research": _research,
    "unseen": _unseen,
    "everyday": lambda: new_data.report(EVERYDAY),
    "compile-time": overheads.compile_time,
    "new-sizes": ragged.new_shapes,
    "symbols": ragged.symbols,
    "generation": ragged.generation,
    "many-shapes": ragged.memory,
    "sizes": sizes.report,
    "cliffs": cliffs.report,
    "transforms": transforms.report,
    "cores": scaling.report,
    "limits": limits.report,
    "accuracy": accuracy.report,
    "gpu": gpu.report,
    "symbolic": symbolic.report,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description="Measures jitk beside NumPy and its peers.")
    parser.add_argument("what", nargs="*", help=f"programs, or any of: {', '.join([*GROUPS, *SECTIONS])}")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    options = parser.parse_args()
    contenders = ["numpy", "jitk"] if options.alone else speed.installed()
    wanted = options.what or ["workloads"]
    if unknown := set(wanted) - {*GROUPS, *PROGRAMS, *SECTIONS}:
        parser.error(f"there is no program, group or section {min(unknown)!r}")
    print(speed.machine(), end="\n\n")
    tables = [GROUPS[word] for word in wanted if word in GROUPS] + [[word for word in wanted if word in PROGRAMS]]
    is_right = [speed.ratios(row) for names in tables if names for row in speed.report(names, contenders).values()]
    for word in wanted:
        if word in SECTIONS:
            print()
            SECTIONS[word]()
    return not all(is_right)


if __name__ == "__main__":
    sys.exit(main())
