"""A row of a benchmark in which gpuseg meets the fastest of several peers, with quality beside speed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from .harness import Bench, Row, format_number
from .peers import Peer, installed


@dataclass
class Contest:
    bench: Bench
    pictures: Callable[[], Sequence[np.ndarray]]  # different images, which a batch repeats in order
    count: int  # the least length of gpuseg's batch
    ours: Callable[[Any], Any]  # from a batch, or a list of images, to their labels or masks
    peers: list[Peer]
    # It compares gpuseg's outputs and a peer's, and gets the images first.
    quality: Callable[[Sequence[np.ndarray], Any, Any], str] | None = None

    def row(self, name: str, target: float | None = None) -> Row:
        present = installed(self.peers)  # This loads their thread pools before the benchmark limits those.
        if not present:
            return Row(name, self._our_rate, note=self._absent)
        return Row(
            name, self._our_rate, self._fastest_name, lambda: self._rates[0][0], target, note=self._note
        )

    def _repeated(self, images: Sequence[np.ndarray], count: int) -> list[np.ndarray]:
        return list(images) * -(-count // len(images))

    def _our_rate(self) -> float:
        images = self._repeated(self.pictures(), self.count)
        batch = np.stack(images) if len({image.shape for image in images}) == 1 else images
        self._rate = self.bench.rate(_pixels(images), lambda: self.ours(batch))
        return self._rate

    def _pictures_for(self, peer: Peer) -> list[np.ndarray]:
        side = peer.max_side
        return [
            cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA) if len(image) > side else image
            for image in self.pictures()
        ]

    @cached_property
    def _rates(self) -> list[tuple[float, Peer]]:
        """The installed peers with their rates, fastest first. Each has one image on each thread."""
        cv2.setNumThreads(1)
        rates = []
        for peer in installed(self.peers):
            # A quick peer gets as long a batch as gpuseg, since it would otherwise work in the cache.
            count = max(self.count * peer.is_quick, self.bench.threads)
            images = [image.copy() for image in self._repeated(self._pictures_for(peer), count)]
            with threadpool_limits(1):
                call = partial(self.bench.map_on_threads, peer.call, images)
                rates.append((self.bench.rate(_pixels(images), call), peer))
        return sorted(rates, key=lambda each: -each[0])

    def _fastest_name(self) -> str:
        peer = self._rates[0][1]
        return peer.name + f", on {peer.max_side}²" * (len(self.pictures()[0]) > peer.max_side)

    def _absent(self) -> str:
        names = [peer.name for peer in self.peers if not installed([peer])]
        return f"not installed: {', '.join(names)}" if names else ""

    def _note(self) -> str:
        notes = [self._absent()]
        for place, (rate, peer) in enumerate(self._rates):
            words = [f"{format_number(self._rate / rate)}x {peer.name}"] if place else []
            if self.quality:
                images = self._pictures_for(peer)
                words.append(self.quality(images, self.ours(images), [peer.call(x) for x in images]))
            notes.append(", ".join(words))
        return "; ".join(filter(None, notes))


def _pixels(images: Sequence[np.ndarray]) -> int:
    return sum(image.shape[0] * image.shape[1] for image in images)


def output_of(method: Callable[..., Any], field: str, *args: Any, **options: Any) -> Callable[[Any], Any]:
    """A `Contest.ours` that calls one of gpuseg's methods on the CPU, and reads a field of its results."""

    def call(images: Any) -> Any:
        result = method(images, *args, **options, device="cpu")
        return (
            [getattr(each, field) for each in result] if isinstance(result, list) else getattr(result, field)
        )

    return call
