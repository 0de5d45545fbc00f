"""Options that make the C compiler quicker, for tests that do not depend on how well a kernel is optimised."""

import sys

# Reading the C library takes half of the linker's time, and on Linux a kernel finds it in the interpreter anyway.
QUICK_LINKING = ("-nostdlib", "-lm", "-lgcc") if sys.platform == "linux" else ()
# These tests build thousands of kernels that each run on a few elements, so even inlining costs more than it saves.
_ON_SMALL_ARRAYS = ("capture/", "gradients/", "numpy_api/", "whole/test_cases", "whole/test_programs")
_LONG_RUNNING = ("test_memory_grows_with_the_root_of_the_steps",)  # the exceptions among them


def quick_flags(test_id):
    if test_id.endswith(_LONG_RUNNING):
        return QUICK_LINKING
    is_small = test_id.removeprefix("tests/").startswith(_ON_SMALL_ARRAYS)
    return *(("-O0", "-Dalways_inline=unused", "-fno-builtin") if is_small else ("-Og",)), *QUICK_LINKING
