"""A progress bar for long fits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY_SECONDS = 0.5


@contextmanager
def progress(label: str, verbose: bool | int) -> Iterator[Callable[[float], None] | None]:
    """Yield a function that takes the share of the work done; None unless `verbose`."""
    if not verbose:
        yield None
        return
    from tqdm.auto import tqdm

    layout = "{l_bar}{bar}| {elapsed}"
    with tqdm(total=100, desc=label, delay=DELAY_SECONDS, miniters=0, bar_format=layout) as bar:
        yield lambda done: bar.update(max(0, min(99, int(100 * done)) - bar.n))
        bar.update(100 - bar.n)
