"""Each workload as its peers would best write it. A module's `prepare(name, function, args)` gives a call to time.

Arguments are converted beforehand and results afterwards, so no peer pays for crossing from NumPy.
"""
