#pragma once

// Sends stdout to the first USART.
void serial_start(void);
