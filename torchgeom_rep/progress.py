"""A progress bar for long runs on a terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 2.0


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that reports further work done. Short runs never pay for a bar."""
    start, done, bar = time.monotonic(), 0, None

    def advance(amount: int) -> None:
        nonlocal done, bar
        done += amount
        if bar is not None:
            bar.update(amount)
        elif time.monotonic() - start >= QUIET_SECONDS:
            from tqdm import tqdm

            layout = "{l_bar}{bar}| {remaining} left"
            bar = tqdm(desc=description, total=total, initial=done, leave=False, disable=None, bar_format=layout)
            stack.callback(bar.close)

    with ExitStack() as stack:
        yield advance
