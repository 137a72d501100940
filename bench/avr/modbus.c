/* A Modbus-like slave behind two ring buffers, written as a reusable driver with a context. */
#include "bench.h"
struct ring { uint8_t *data; uint16_t size, head, tail; };
struct port_config { uint8_t address; uint16_t registers; uint16_t (*read)(uint16_t); void (*write)(uint16_t, uint16_t); };
struct port { const struct port_config *config; struct ring in, out; uint8_t frame[40]; int length; uint32_t served, refused; };
static uint8_t in_data[64], out_data[64];
static uint16_t holding[32];
static struct port port;
static uint16_t read_holding(uint16_t at) { return holding[at]; }
static void write_holding(uint16_t at, uint16_t value) { holding[at] = value; }
static const struct port_config config = {17, 32, read_holding, write_holding};
static int ring_put(struct ring *r, uint8_t byte) {
    uint16_t next = (r->head + 1) % r->size;
    if (next == r->tail) return -1;
    r->data[r->head] = byte, r->head = next;
    return 0;
}
static int ring_get(struct ring *r) {
    if (r->head == r->tail) return -1;
    uint8_t byte = r->data[r->tail];
    r->tail = (r->tail + 1) % r->size;
    return byte;
}
static uint8_t checksum(const uint8_t *p, int length) {
    uint8_t sum = 0;
    for (int i = 0; i < length; i++) sum += p[i];
    return -sum;
}
__attribute__((noinline)) static void port_open(struct port *p, const struct port_config *c) {
    p->config = c;
    p->in = (struct ring){in_data, sizeof in_data}, p->out = (struct ring){out_data, sizeof out_data};
}
static void send(struct ring *r, const uint8_t *bytes, int length) {
    for (int i = 0; i < length; i++) ring_put(r, bytes[i]);
    ring_put(r, checksum(bytes, length));
}
__attribute__((noinline)) static int port_poll(struct port *p) {
    for (int c; p->length < 7 && (c = ring_get(&p->in)) >= 0;) p->frame[p->length++] = c;
    if (p->length < 7) return 0;
    p->length = 0;
    uint8_t *f = p->frame;
    uint16_t first = f[2] << 8 | f[3], count = f[4] << 8 | f[5];
    if (f[0] != p->config->address || checksum(f, 7) || first >= p->config->registers) return p->refused++, -2;
    if (f[1] == 6) p->config->write(first, count), send(&p->out, f, 6);
    else if (count > 16 || first + count > p->config->registers) return p->refused++, -3;
    else {
        f[2] = 2 * count;
        for (uint16_t i = 0; i < count; i++) {
            uint16_t value = p->config->read(first + i);
            f[3 + 2 * i] = value >> 8, f[4 + 2 * i] = value;
        }
        send(&p->out, f, 3 + 2 * count);
    }
    return p->served++, 1;
}
static void kernel(void) {
    port_open(&port, &config);
    for (int i = 0; i < 150; i++) {
        uint16_t r = rnd();
        uint8_t request[6] = {r & 15 ? 17 : 3, r & 16 ? 6 : 3, 0, r >> 5 & 31, 0, r >> 10 & 15};
        send(&port.in, request, sizeof request);
        mix(port_poll(&port));
        for (int c; (c = ring_get(&port.out)) >= 0;) mix(c);
    }
    mix32(port.served), mix32(port.refused);
}
