/* UCP over a serial device, on Linux. See docs/serial.md.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef FERROLANE_SERIAL_H
#define FERROLANE_SERIAL_H

#include <ucp/api/ucp.h>

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Gives the address of whoever is at the other end of a serial device. `index` counts the devices
 * of `FERROLANE_SERIAL_DEVICES` from zero. The other end need not be up, and the address stays good
 * when it restarts. Pass it to `ucp_ep_create`, and free it with `ucp_worker_release_address`.
 */
ucs_status_t ferrolane_worker_get_serial_address(ucp_worker_h worker,
                                                 unsigned int index,
                                                 ucp_address_t **address_p);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
