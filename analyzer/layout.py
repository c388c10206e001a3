"""Where one file's code and functions lie, before any of it is decoded."""

from bisect import bisect_right
from collections.abc import Iterator

from syslace.analyzer.eh_frame import landing_pads, read_frames
from syslace.analyzer.go_table import go_functions
from syslace.analyzer.linkage import Linkage, static_symbols

__all__ = ["Layout"]

_MAX_HOLE = 256 << 20
_NO_POINTERS = (".eh_frame", ".eh_frame_hdr", ".gopclntab", ".dynsym", ".dynamic", ".dynstr")


class Layout:
    def __init__(self, linkage: Linkage) -> None:
        elf = self.elf = linkage.elf
        self.linkage = linkage
        self._ranges = elf.code_ranges or [(0, 0)]
        self.low, self.high = self._ranges[0][0], max(high for _, high in self._ranges)
        if self.high - self.low > len(elf.data) + _MAX_HOLE:
            raise elf.damaged("its code segments lie too far apart")
        self.text = self._read_text()
        frames = [frame for frame in read_frames(elf) if self._is_sound(frame.start, frame.end)]
        go = [f for f in go_functions(linkage) if self._is_sound(f.start, f.end)]
        self.go_functions = tuple(function.start for function in go)
        self.bounds = {f.start: f.end for f in frames} | {f.start: f.end for f in go}
        self._starts = sorted(self.bounds)
        self.pads = {
            frame.start: set(filter(self.is_code, landing_pads(elf, frame)))
            for frame in frames
            if frame.exception_table
        }
        self.personalities = {frame.personality for frame in frames if frame.personality}

    def is_code(self, address: int) -> bool:
        if self.low <= address < self.high:
            for low, high in self._ranges:
                if low <= address < high:
                    return True
        return False

    def function_at(self, address: int) -> int | None:
        """The start of the function with known bounds that holds `address`."""
        index = bisect_right(self._starts, address) - 1
        if index >= 0 and address < self.bounds[self._starts[index]]:
            return self._starts[index]
        return None

    def named_entries(self) -> set[int]:
        linkage = self.linkage
        symbols = [*linkage.symbols, *static_symbols(self.elf)]
        hooks = [*linkage.constructors, *linkage.destructors]
        entries = {self.elf.entry, *(hook.addend for hook in hooks if hook.symbol is None)}
        entries.update(symbol.address for symbol in symbols if symbol.is_function)
        # Assembly often leaves its exports without a type.
        entries.update(s.address for s in linkage.symbols if s.defined and s.kind == 0)
        return set(filter(self.is_code, entries))

    def relocated_code(self) -> set[int]:
        targets = (
            pointer.addend + (pointer.symbol.address if pointer.symbol else 0)
            for pointer in self.linkage.pointers.values()
            if pointer.symbol is None or pointer.symbol.defined
        )
        return set(filter(self.is_code, targets))

    def unrelocated_code(self) -> set[int]:
        """The words in a position-dependent file's data that may point to code."""
        found: set[int] = set()
        for data in self._data() if self.elf.position_dependent else ():
            # A packed structure can hold a pointer at any offset.
            for shift in range(8):
                count = max(len(data) - shift, 0) // 8
                words = memoryview(data)[shift : shift + 8 * count].cast("Q")
                found.update(word for word in words if self.low <= word < self.high)
        return set(filter(self.is_code, found))

    def _data(self) -> Iterator[bytes]:
        elf = self.elf
        sections = {
            (section.address, section.size)
            for section in elf.sections
            if section.loaded and not section.executable and section.name not in _NO_POINTERS
        }
        if not sections or sum(size for _, size in sections) > len(elf.data):
            sections = {(load.address, load.size) for load in elf.loads}
        return (elf.read(address, size) for address, size in sections)

    def _is_sound(self, start: int, end: int) -> bool:
        return start < end <= self.high and self.is_code(start)

    def _read_text(self) -> bytes:
        text = bytearray(b"\xcc") * (self.high - self.low)
        for low, high in self._ranges:
            text[low - self.low : high - self.low] = self.elf.read(low, high - low).ljust(
                high - low
            )
        return bytes(text)
