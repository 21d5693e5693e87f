/* Preloaded, it damages one outgoing payload, to show that the tools' checks notice. */
#include <dlfcn.h>
#include <ucp/api/ucp.h>

enum { VICTIM_LENGTH = 1000, VICTIM_NUMBER = 5 };

static void damage(const void *buffer, size_t count)
{
    static int seen;

    if (count == VICTIM_LENGTH && ++seen == VICTIM_NUMBER)
        ((char *)buffer)[count / 2] ^= 1;
}

#define NEXT(name) ((__typeof__(&name))dlsym(dlopen("libucp.so.0", RTLD_NOW), #name))

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    damage(buffer, count);
    return NEXT(ucp_tag_send_nbx)(ep, buffer, count, tag, param);
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count, const ucp_request_param_t *param)
{
    damage(buffer, count);
    return NEXT(ucp_am_send_nbx)(ep, id, header, header_length, buffer, count, param);
}

ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                     const ucp_request_param_t *param)
{
    damage(buffer, count);
    return NEXT(ucp_stream_send_nbx)(ep, buffer, count, param);
}
