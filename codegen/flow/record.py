"""Lays out the first words of a region's record, through which it tells Python how it went. `flow.h` has the same."""

from typing import Any

# What stopped the region, that check's witness, which way it ended otherwise, and how many iterations it counted.
STATUS_WORD, WITNESS_WORD, ENDING_WORD, TURNS_WORD = range(4)
# The Python object that it calls, the number of the side exit that it took, whether it is asked to leave, and
# its heap, which Python frees.
VISITOR_WORD, EXIT_WORD, LEAVE_WORD, HEAP_WORD, FIRST_FREE_WORD = range(4, 9)

NO_ROOM, FIRST_ERROR = -1, 2  # statuses


def must_begin_again(record: Any) -> bool:
    """Says of a region that has stopped early whether Python is to do all of its work anew."""
    return bool(record[STATUS_WORD] < FIRST_ERROR and not record[EXIT_WORD])
