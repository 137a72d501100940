/* The link fails unless everything fits a part of this size. */
MEMORY {
    FLASH : ORIGIN = 0x80000000, LENGTH = 768K
    RAM : ORIGIN = 0x80100000, LENGTH = 128K
}

ENTRY(_start)

SECTIONS {
    .text : { KEEP(*(.text.start)) *(.text .text.*) } > FLASH
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) . = ALIGN(4); } > FLASH
    .data : { data_start = .; *(.data .data.* .sdata .sdata.*) . = ALIGN(4); } > RAM AT > FLASH
    .bss (NOLOAD) : { bss_start = .; *(.bss .bss.* .sbss .sbss.*) . = ALIGN(4); } > RAM
    /DISCARD/ : { *(.eh_frame) }

    data_image = LOADADDR(.data);
    flash_start = ORIGIN(FLASH);
    flash_end = data_image + SIZEOF(.data);
    stack_limit = ADDR(.bss) + SIZEOF(.bss);
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
