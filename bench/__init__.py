"""The benchmark: `python -m bench --help`.

`programs` holds what is timed, `peers` the same under other compilers, `measurements` the tables that are printed, and
`processes` the child processes in which the timing is done.
"""
