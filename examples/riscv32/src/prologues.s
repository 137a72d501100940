# The shared prologues and epilogues that `+save-restore` calls, which Rust's runtime lacks. Each keeps
# ra and the first `count` of s0 to s11, from the top down, in a frame of a multiple of 16 bytes.

.macro each_saved count, instruction
    .set frame, (4 * \count + 19) & -16
    \instruction ra, frame - 4(sp)
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
        .if \number < \count
            \instruction s\number, frame - 8 - 4 * \number(sp)
        .endif
    .endr
.endm

.section .text.prologues, "ax"
.irp count, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
    .global __riscv_save_\count, __riscv_restore_\count
__riscv_save_\count:
    addi sp, sp, -((4 * \count + 19) & -16)
    each_saved \count, sw
    jr t0
__riscv_restore_\count:
    each_saved \count, lw
    addi sp, sp, frame
    ret
.endr
