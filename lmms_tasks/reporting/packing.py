"""Data inside the page, in the form that `store.js` reads."""

import base64
import gzip
import json

BLOCK_CHARACTERS = 300_000


def packed(text: str) -> str:
    """The text, gzipped and in base64, so that nothing in it can break out of the page's markup."""
    return base64.b64encode(gzip.compress(text.encode(errors="replace"), compresslevel=6, mtime=0)).decode()


def as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


class Blocks:
    """Numbered items, packed a few hundred at a time, so that the page unpacks only those that it shows."""

    def __init__(self) -> None:
        self.blocks: list[str] = []
        self.ends: list[int] = []
        """For each block, the number after its last item."""
        self.size = 0
        self._open: list[str] = []
        self._characters = 0
        self._count = 0

    def add(self, item: object) -> int:
        self._open.append(as_json(item))
        self._characters += len(self._open[-1])
        self._count += 1
        if self._characters > BLOCK_CHARACTERS:
            self.close()
        return self._count - 1

    def close(self) -> None:
        if self._open:
            self.blocks.append(packed(f"[{','.join(self._open)}]"))
            self.ends.append(self._count)
            self.size += len(self.blocks[-1])
            self._open, self._characters = [], 0
