"""seccomp: which system calls a process may make. Those not listed here fail with EPERM. See seccomp(2)."""

import ctypes
import errno
import os
import platform
import signal
import struct
import sys

from cad_sandbox.isolation.libc import prctl

# Each machine's column in the tables below, and its AUDIT_ARCH value.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

_ALWAYS_ALLOWED: dict[str, tuple[int, int | None]] = {
    # Open files
    "read": (0, 63), "write": (1, 64), "readv": (19, 65), "writev": (20, 66), "pread64": (17, 67), "pwrite64": (18, 68),
    "lseek": (8, 62), "close": (3, 57), "dup": (32, 23), "dup2": (33, None), "dup3": (292, 24), "fstat": (5, 80),
    "getdents64": (217, 61), "ftruncate": (77, 46), "fsync": (74, 82),
    # Paths. Landlock or the mounts decide which may be changed.
    "stat": (4, None), "lstat": (6, None), "newfstatat": (262, 79), "statx": (332, 291), "access": (21, None),
    "faccessat": (269, 48), "faccessat2": (439, 439), "readlink": (89, None), "readlinkat": (267, 78),
    "getcwd": (79, 17), "chdir": (80, 49), "unlink": (87, None), "unlinkat": (263, 35), "rename": (82, None),
    "renameat": (264, 38), "renameat2": (316, 276),
    "mkdir": (83, None), "mkdirat": (258, 34), "rmdir": (84, None),
    # Its one socket, which leads to its worker. It cannot make another.
    "sendmsg": (46, 211), "recvmsg": (47, 212),
    # Memory
    "mmap": (9, 222), "munmap": (11, 215), "mremap": (25, 216), "mprotect": (10, 226), "brk": (12, 214),
    "futex": (202, 98),
    # Its own signals and its end
    "rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135), "rt_sigreturn": (15, 139), "sigaltstack": (131, 132),
    "restart_syscall": (219, 128), "exit": (60, 93), "exit_group": (231, 94),
    # Time
    "clock_gettime": (228, 113), "clock_getres": (229, 114), "gettimeofday": (96, 169), "time": (201, None),
    "times": (100, 153), "getrusage": (98, 165), "nanosleep": (35, 101), "clock_nanosleep": (230, 115),
    "select": (23, None), "pselect6": (270, 72), "poll": (7, None), "ppoll": (271, 73), "sched_yield": (24, 124),
    # Facts about itself and the machine
    "getpid": (39, 172), "getppid": (110, 173), "gettid": (186, 178), "getuid": (102, 174), "geteuid": (107, 175),
    "getgid": (104, 176), "getegid": (108, 177), "sched_getaffinity": (204, 123), "uname": (63, 160),
    "sysinfo": (99, 179), "getrandom": (318, 278),
}  # fmt: skip
_OPEN, _OPENAT, _FCNTL, _IOCTL, _KILL, _TGKILL = (2, None), (257, 56), (72, 25), (16, 29), (62, 129), (234, 131)
# Duplicating and flags. Other commands can send signals or lock a shared library.
_HARMLESS_FCNTL = (0, 1, 2, 3, 4, 1030)

_PR_SET_SECCOMP, _MODE_FILTER = 22, 2
_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16

Instruction = tuple[int, int, int, int]  # Operation, jump if true, jump if false, operand.
_ALLOW: Instruction = (_RETURN, 0, 0, 0x7FFF0000)
_DENY: Instruction = (_RETURN, 0, 0, 0x00050000 | errno.EPERM)
_NOT_A_DEVICE: Instruction = (_RETURN, 0, 0, 0x00050000 | errno.ENOTTY)  # On this refusal, Python finds another way.


def available() -> bool:
    if sys.platform != "linux" or platform.machine() not in _MACHINES or sys.maxsize < 2**32:
        return False
    try:
        prctl(_PR_SET_SECCOMP, _MODE_FILTER, 0)
    except OSError as error:
        return error.errno == errno.EFAULT  # Only a kernel that has filters goes on to read the null one.
    return False


def restrict() -> None:
    """Filter this process's system calls from now on."""
    column, architecture = _MACHINES[platform.machine()]
    itself = _by_argument(0, [os.getpid()], then=_ALLOW, otherwise=_DENY)
    rules = [
        *((numbers, [_ALLOW]) for numbers in _ALWAYS_ALLOWED.values()),
        (_OPEN, _no_truncating_without_writing(1)),
        (_OPENAT, _no_truncating_without_writing(2)),
        (_FCNTL, _by_argument(1, list(_HARMLESS_FCNTL), then=_ALLOW, otherwise=_DENY)),
        (_IOCTL, [_NOT_A_DEVICE]),
        (_KILL, _no_sigkill(1) + itself),
        (_TGKILL, _no_sigkill(2) + itself),
    ]
    program = [(_LOAD, 0, 0, _ARCHITECTURE_OFFSET), (_JUMP_IF_EQUAL, 1, 0, architecture), _DENY]
    program.append((_LOAD, 0, 0, _NUMBER_OFFSET))
    for numbers, verdict in rules:
        if (number := numbers[column]) is not None:
            program += [(_JUMP_IF_EQUAL, 0, len(verdict), number), *verdict]
    program.append(_DENY)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    prctl(_PR_SET_SECCOMP, _MODE_FILTER, struct.pack("HP", len(program), ctypes.addressof(code)))


def _no_sigkill(signal_argument: int) -> list[Instruction]:
    """Instructions that deny sending SIGKILL, so that a death by SIGKILL is known to be the system's doing."""
    return [(_LOAD, 0, 0, _ARGUMENTS_OFFSET + 8 * signal_argument), (_JUMP_IF_EQUAL, 0, 1, signal.SIGKILL), _DENY]


def _no_truncating_without_writing(flags_argument: int) -> list[Instruction]:
    """Instructions that deny O_TRUNC on a file not opened for writing, which Landlock allows before Linux 6.2."""
    flags = [os.O_TRUNC | os.O_RDONLY, os.O_TRUNC | os.O_ACCMODE]
    return _by_argument(flags_argument, flags, then=_DENY, otherwise=_ALLOW, mask=os.O_TRUNC | os.O_ACCMODE)


def _by_argument(
    index: int, values: list[int], *, then: Instruction, otherwise: Instruction, mask: int = 0xFFFFFFFF
) -> list[Instruction]:
    """Give the verdict `then` if a 32-bit argument, masked, is one of `values`."""
    tests = [(_JUMP_IF_EQUAL, len(values) - position, 0, value) for position, value in enumerate(values)]
    return [(_LOAD, 0, 0, _ARGUMENTS_OFFSET + 8 * index), (_AND, 0, 0, mask), *tests, otherwise, then]
