"""Independent random streams, each named by a path such as (seed, "train", rank, iteration)."""

import hashlib

Stream = tuple[int | str, ...]


def derive_seed(*path: int | str) -> int:
    """A 63-bit seed. Paths that differ anywhere, even by one, give unrelated seeds."""
    digest = hashlib.blake2b(repr(path).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1
