"""The child processes in which contenders are timed, so that they cannot disturb each other."""
