# Starts a bare program under QEMU's user mode, and exits with what main returns.
        .globl _start
_start: .option push
        .option norelax
        la gp, __global_pointer$
        .option pop
        la tp, thread
        call main
        li a7, 93
        ecall

        .bss
        .balign 64
thread: .zero 256
