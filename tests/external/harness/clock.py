"""Servers whose clock is not the machine's, by way of libfaketime."""

from harness.process import required_path

# No run overruns this outcome window. A test ends it by restarting its server with `later()`.
LONG_WINDOW = "1h"


def faked_clock(**settings: str) -> dict[str, str]:
    """The variables for such a server. Its timers keep their real pace."""
    library = required_path("HOLDGATE_TEST_CACHE") / "programs/lib/faketime/libfaketimeMT.so.1"
    return {"LD_PRELOAD": str(library), "FAKETIME_DONT_FAKE_MONOTONIC": "1", **settings}


def later() -> dict[str, str]:
    """The variables for a server that starts once every `LONG_WINDOW` has closed.

    It takes a restart, because a running server does not believe a clock that jumps ahead.
    """
    return faked_clock(FAKETIME="+2h")
