"""Everything that is not a result goes to standard error."""

import sys

from crfkit.display.escaping import printable


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def announce_compiling() -> None:
    from crfkit.runtime.jit import compile_listeners

    def announce(kernel: str) -> None:
        compile_listeners[0] = lambda kernel: None
        say("Compiling for this CPU, which takes some seconds. Later runs reuse the compiled code.")

    compile_listeners[:] = [announce]
