"""Turns the signals that end a command into an exception, so that it cleans up behind itself."""

import _thread
import os
import signal
import sys

__all__ = ["Interruption"]

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interruption:
    """Raises KeyboardInterrupt for each of those signals that the caller did not ignore.

    `received` is the signal, for where a library has turned that exception into another.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        self._numbers = [n for n in _SIGNALS if signal.getsignal(n) != signal.SIG_IGN]

    def arm(self) -> None:
        sys.unraisablehook = self._on_unraisable
        os.register_at_fork(after_in_child=self.disarm)
        for number in self._numbers:
            signal.signal(number, self._on_signal)

    def disarm(self) -> None:
        """From here on there is nothing to clean up, so a signal just ends the process."""
        for number in self._numbers:
            signal.signal(number, signal.SIG_DFL)

    def _on_signal(self, number: int, _frame: object) -> None:
        self.received = self.received or number
        # A second signal must not cut short the cleaning up after the first.
        if not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt

    def _on_unraisable(self, failure: "sys.UnraisableHookArgs") -> None:
        if self.received and failure.exc_type is KeyboardInterrupt:
            # Python drops what a finalizer raises. Another thread sends it once that has returned.
            _thread.start_new_thread(os.kill, (os.getpid(), self.received))
        else:
            sys.__unraisablehook__(failure)
