/* Socket addresses as text.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_SYS_SOCK_H
#define UCS_SYS_SOCK_H

#include <ucs/type/status.h>
#include <arpa/inet.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/types.h>

/** Enough room for any result of `ucs_sockaddr_str` with a short scope id. */
#define UCS_SOCKADDR_STRING_LEN 60

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Stores `ADDRESS:PORT`, or `ADDRESS%SCOPE:PORT` for IPv6, and returns `str`. */
const char *ucs_sockaddr_str(const struct sockaddr *sock_addr, char *str, size_t max_size);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
