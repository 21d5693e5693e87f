/* Statuses, names, sizes and addresses as text. */
#include "check.h"

#include <arpa/inet.h>
#include <ucs/memory/memory_type.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/string.h>
#include <ucs/type/thread_mode.h>

static char text[UCS_SOCKADDR_STRING_LEN];

static void statuses_and_names(void)
{
    CHECK_TEXT(ucs_status_string(UCS_OK), "Success");
    CHECK_TEXT(ucs_status_string(UCS_INPROGRESS), "Operation in progress");
    CHECK_TEXT(ucs_status_string(UCS_ERR_MESSAGE_TRUNCATED), "Message truncated");
    CHECK_TEXT(ucs_status_string(UCS_ERR_CONNECTION_RESET), "Connection reset by remote peer");
    CHECK_TEXT(ucs_status_string(UCS_ERR_ENDPOINT_TIMEOUT), "Endpoint timeout");
    CHECK_TEXT(ucs_status_string((ucs_status_t)-50), "Unknown error -50");
    CHECK_TEXT(ucs_memory_type_names[UCS_MEMORY_TYPE_HOST], "host");
    CHECK_TEXT(ucs_memory_type_names[UCS_MEMORY_TYPE_GAUDI], "gaudi");
    CHECK_TEXT(ucs_memory_type_names[UCS_MEMORY_TYPE_UNKNOWN], "unknown");
    CHECK_TEXT(ucs_thread_mode_names[UCS_THREAD_MODE_MULTI], "multi");
}

static size_t size_from(const char *written)
{
    size_t size = 1;
    CHECK(ucs_str_to_memunits(written, &size) == UCS_OK);
    return size;
}

static void sizes(void)
{
    CHECK(size_from("0") == 0 && size_from("5b") == 5);
    CHECK(size_from("8k") == 8192 && size_from("8Kb") == 8192 && size_from(" 8K") == 8192);
    CHECK(size_from("1MB") == 1 << 20 && size_from("3t") == 3UL << 40);
    CHECK(size_from("INF") == UCS_MEMUNITS_INF && size_from("auto") == UCS_MEMUNITS_AUTO);

    /* UCC tells sizes from other words of a tuning string by this refusal. */
    const char *refused[] = {"", "k", "1.5k", "8 k", "8x", "8kib", "0x10", "allreduce", "0-4k"};
    for (size_t i = 0; i < ucs_static_array_size(refused); i++) {
        size_t size;
        CHECK(ucs_str_to_memunits(refused[i], &size) == UCS_ERR_INVALID_PARAM);
    }

    CHECK_TEXT(ucs_memunits_to_str(0, text, sizeof(text)), "0");
    CHECK_TEXT(ucs_memunits_to_str(1536, text, sizeof(text)), "1536");
    CHECK_TEXT(ucs_memunits_to_str(1536 << 10, text, sizeof(text)), "1536K");
    CHECK_TEXT(ucs_memunits_to_str(2UL << 30, text, sizeof(text)), "2G");
    CHECK_TEXT(ucs_memunits_to_str(UCS_MEMUNITS_AUTO, text, sizeof(text)), "auto");
    CHECK_TEXT(ucs_memunits_to_str(12345, text, 3), "12");
    CHECK_TEXT(ucs_memunits_range_str(0, UCS_MEMUNITS_INF, text, sizeof(text)), "0..inf");
    CHECK_TEXT(ucs_memunits_range_str(1024, 8191, text, sizeof(text)), "1K..8191");
    CHECK_TEXT(ucs_memunits_range_str(1024, 1024, text, sizeof(text)), "1K");
}

static void bounded_copies(void)
{
    strcpy(text, "zzzzzzzz");
    CHECK_TEXT(ucs_strncpy_safe(text, "abcdef", 0), "zzzzzzzz");
    CHECK_TEXT(ucs_strncpy_safe(text, "abcdef", 4), "abc");
    CHECK_TEXT(text + 4, "zzzz");
    CHECK_TEXT(ucs_strncpy_safe(text, "ab", sizeof(text)), "ab");
}

static const char *address_text(const void *address)
{
    return ucs_sockaddr_str(address, text, sizeof(text));
}

static void socket_addresses(void)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(13337)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(80), .sin6_scope_id = 1};

    v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    v6.sin6_addr = in6addr_loopback;
    CHECK_TEXT(address_text(&v4), "127.0.0.1:13337");
    CHECK_TEXT(address_text(&v6), "::1%1:80");
    CHECK_TEXT(address_text(NULL), "<null>");
    v4.sin_family = AF_UNIX;
    CHECK_TEXT(address_text(&v4), "<invalid address family>");
}

int main(void)
{
    statuses_and_names();
    sizes();
    bounded_copies();
    socket_addresses();
    return 0;
}
