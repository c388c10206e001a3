"""Decodes x86-64 code into blocks, and recognises the idioms that shape the graph."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register

from syslace.analyzer import code
from syslace.analyzer.layout import Layout

__all__ = ["Block", "BlockDecoder", "instructions"]

_PADDING = re.compile(
    rb"(?:[\x66\x2e]*\x0f\x1f(?:\0|\x40\0|\x44\0\0|\x80\0{4}|\x84\0{5})|\x66*\x90|[\xcc\0])*"
)
_PLT_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25")
_RETPOLINE = re.compile(rb"[\x48\x4c]\x89[\x04\x0c\x14\x1c\x24\x2c\x34\x3c]\x24\xc3")
_RETURN_THUNK = re.compile(rb"\x48\x8d\x64\x24\x08\xc3")
# A lea of its own address or one just before it, next to a movabs of the distance to the GOT.
_LEA_HERE = rb"\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d][\xc0-\xf9]\xff\xff\xff"
_MOVABS = rb"[\x48\x49][\xb8-\xbf]....\0\0\0\0"
_LARGE_MODEL_BASE = re.compile(_LEA_HERE + rb".{0,24}" + _MOVABS, re.DOTALL)
_LARGE_MODEL_BASE_SWAPPED = re.compile(_MOVABS + rb".{0,24}" + _LEA_HERE, re.DOTALL)
_MAY_LOAD_RSP = re.compile(
    rb"[\x48\x49]\x8b[\x20-\x27\x60-\x67\xa0-\xa7\xe0-\xe7]|[\x48\x4c]\x89[\xc4\xcc\xd4\xdc\xe4\xf4\xfc]"
    rb"|\x4c\x89\xec"
)
_MAY_READ_STACK_TOP = re.compile(rb"\x8b[\x04\x0c\x14\x1c\x24\x2c\x34\x3c]\x24")
_SETS_FRAME_POINTER = re.compile(rb"\x48\x89\xe5|\x48\x8b\xec")
_SAVES_RSP_IN_RBX = b"\x48\x89\xe3"
_LONGEST_BLOCK = 0x200
_ARITHMETIC = (Mnemonic.ADD, Mnemonic.SUB, Mnemonic.LEA)
_TRAPS = (Mnemonic.HLT, Mnemonic.INT3)


@dataclass(slots=True)
class Block:
    """`target` is the address called, or the GOT slot used. All links are addresses."""

    last: int
    end: int
    kind: int
    successors: tuple[int, ...]
    references: list[int]
    target: int | None = None


def instructions(data: bytes, address: int) -> Iterator[Instruction]:
    return iter(Decoder(64, data, ip=address))


class BlockDecoder:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._text, self._low = layout.text, layout.low
        self._decoder = Decoder(64, layout.text, ip=layout.low)
        self._got = layout.linkage.got
        loads = layout.elf.loads
        self._image = range(0)
        if layout.elf.position_dependent and loads:
            end = max(load.address + load.memory_size for load in loads)
            self._image = range(min(load.address for load in loads), end)

    def decode(self, start: int) -> Block:
        decoder, image, is_code = self._decoder, self._image, self._layout.is_code
        decoder.position = start - self._low
        decoder.ip = start
        # Long runs are cut at fixed addresses, so that overlapping blocks soon merge.
        limit = start + _LONGEST_BLOCK & ~0xFF
        references: list[int] = []
        flows_on = FlowControl.NEXT
        for instruction in decoder:
            if instruction.flow_control != flows_on:
                return self._finish(instruction, references)
            if instruction.is_ip_rel_memory_operand:
                address = instruction.ip_rel_memory_address
                if instruction.mnemonic == Mnemonic.LEA or not is_code(address):
                    references.append(address)
            elif image and instruction.memory_displacement in image:
                references.append(instruction.memory_displacement)
            if image and instruction.immediate32 in image:
                references.append(instruction.immediate32)
            if instruction.mnemonic in _TRAPS or instruction.ip >= limit:
                return self._finish(instruction, references)
        return Block(start, self._layout.high, code.PLAIN, (), references)

    def _finish(self, last: Instruction, references: list[int]) -> Block:
        flow, end = last.flow_control, last.next_ip
        block = Block(last.ip, end, code.PLAIN, (end,), references)
        if flow == FlowControl.CONDITIONAL_BRANCH:
            block.successors = (end, last.near_branch_target)
        elif flow == FlowControl.UNCONDITIONAL_BRANCH:
            block.successors = (last.near_branch_target,)
        elif flow == FlowControl.CALL:
            self._finish_call(last, block)
        elif flow in (FlowControl.INDIRECT_CALL, FlowControl.INDIRECT_BRANCH):
            self._finish_indirect(last, block)
        elif flow == FlowControl.RETURN or last.is_invalid:
            # An instruction that is newer than the decoder must not make a function a dead end.
            block.kind, block.successors = code.RETURN, ()
        elif last.mnemonic == Mnemonic.XBEGIN:
            block.successors = (end, last.near_branch_target)
        elif last.mnemonic == Mnemonic.INT and last.immediate8 == 0x80:
            block.kind = code.FOREIGN_CALL
        elif flow == FlowControl.EXCEPTION or last.mnemonic == Mnemonic.HLT:
            block.successors = ()
        elif last.mnemonic == Mnemonic.INT3:
            # Padding, unless a breakpoint that the function goes on from.
            function = self._layout.function_at(last.ip)
            if function is None or self.skip_padding(end) >= self._layout.bounds[function]:
                block.successors = ()
        return block

    def _finish_call(self, last: Instruction, block: Block) -> None:
        if last.mnemonic == Mnemonic.SYSCALL:
            block.kind = code.SYSCALL
        elif last.mnemonic == Mnemonic.SYSENTER:
            block.kind = code.FOREIGN_CALL
        elif self._layout.is_code(target := last.near_branch_target):
            if _RETPOLINE.match(self._text, target - self._low):
                block.kind, block.successors = code.JUMP_INDIRECT, ()
            elif _RETURN_THUNK.match(self._text, target - self._low):
                block.kind, block.successors = code.RETURN, ()
            else:
                block.kind, block.target = code.CALL, target

    def _finish_indirect(self, last: Instruction, block: Block) -> None:
        is_call = last.flow_control == FlowControl.INDIRECT_CALL
        address = last.memory_displacement
        if last.is_ip_rel_memory_operand and address in self._got:
            block.kind, block.target = (code.CALL if is_call else code.JUMP), address
        else:
            block.kind = code.CALL_INDIRECT if is_call else code.JUMP_INDIRECT
            if last.is_ip_rel_memory_operand or address in self._image:
                block.references.append(address)
        if not is_call:
            block.successors = ()

    def skip_padding(self, address: int) -> int:
        at = address - self._low
        padding = _PADDING.match(self._text, at, at + 4096)
        return address + (len(padding[0]) if padding else 0)

    def is_plt_stub(self, address: int) -> bool:
        return _PLT_STUB.match(self._text, address - self._low) is not None

    def between(self, start: int, end: int) -> Iterator[Instruction]:
        return instructions(self._text[start - self._low : end - self._low], start)

    def computes_target(self, start: int, block: Block) -> bool:
        """Whether an indirect jump goes to a sum, as a jump table's does, and not to a pointer."""
        *body, jump = self.between(start, block.end)
        if jump.op0_kind != OpKind.REGISTER:
            return False
        for instruction in reversed(body):
            if (
                instruction.op0_kind == OpKind.REGISTER
                and instruction.op0_register == jump.op0_register
            ):
                return (
                    instruction.mnemonic in _ARITHMETIC and not instruction.is_ip_rel_memory_operand
                )
        return False

    def computes_addresses(self) -> bool:
        """Whether the file was built with the large code model, which adds offsets to a base."""
        return any(
            base.search(self._text) for base in (_LARGE_MODEL_BASE, _LARGE_MODEL_BASE_SWAPPED)
        )

    def possible_stack_loads(self) -> list[int]:
        return [match.start() + self._low for match in _MAY_LOAD_RSP.finditer(self._text)]

    def saves_context(self, start: int, block: Block) -> bool:
        """Whether a function's first block reads its own return address, as setjmp does."""
        if not _MAY_READ_STACK_TOP.search(self._text, start - self._low, block.end - self._low):
            return False
        for instruction in self.between(start, block.end):
            if instruction.stack_pointer_increment or instruction.op0_register == Register.RSP:
                return False
            if instruction.memory_base == Register.RSP and instruction.memory_displacement == 0:
                return True
        return False

    def switches_stack(self, function: int, start: int, block: Block) -> bool:
        """Whether the block moves to another stack, as opposed to freeing part of its own."""
        source = None
        for instruction in self.between(start, block.end):
            writes_rsp = instruction.op0_register == Register.RSP
            if writes_rsp and instruction.mnemonic == Mnemonic.MOV:
                source = instruction.op1_register
            elif instruction.mnemonic == Mnemonic.LEAVE or (
                writes_rsp and instruction.memory_base == Register.RBP
            ):
                source = None
        if source is None or source == Register.RBP:
            return False
        prologue = self._text[function - self._low : function - self._low + 48]
        if source == Register.RBX and _SAVES_RSP_IN_RBX in prologue:
            return False
        leaves_at_once = block.kind in (code.RETURN, code.JUMP_INDIRECT)
        return leaves_at_once or not _SETS_FRAME_POINTER.search(prologue)
