/* Habits of programs written for UCX, valid as C and as C++. They include nothing but ucp.h. */
#include <ucp/api/ucp.h>

#if UCP_API_VERSION < UCP_VERSION(1, 22)
#error "the version must be usable by the preprocessor"
#endif

/* Tags are no typedefs, so variables may have their names. */
struct ucp_context *ucp_context;
struct ucp_worker *ucp_worker;
struct ucp_params ucp_params;
enum ucp_feature ucp_feature = UCP_FEATURE_TAG;

/* The system's headers come along. */
struct sockaddr_storage address;
ssize_t length;

static void on_send(void *request, ucs_status_t status, void *user_data)
{
    *(ucs_status_t *)user_data = request == NULL ? status : UCS_ERR_BUSY;
}

static int is_host(enum ucs_memory_type type)
{
    switch (type) {
    case UCS_MEMORY_TYPE_HOST:
        return 1;
    default:
        return 0;
    }
}

int main(void)
{
    UCS_STATIC_ASSERT(sizeof(ucs_status_t) == 1);
    ucp_request_param_t param;
    ucs_status_t seen = UCS_OK;
    ucs_memory_type_t type;
    int hosts = 0;

    param.cb.send = on_send;
    param.cb.send(NULL, UCS_PTR_STATUS(UCS_STATUS_PTR(UCS_ERR_CANCELED)), &seen);
    ucs_memory_type_for_each(type) {
        hosts += is_host(type);
    }
    if (seen != UCS_ERR_CANCELED || hosts != 1 || ucs_status_string(seen)[0] != 'R') {
        fprintf(stderr, "the callback saw \"%s\", and %d types are host\n", ucs_status_string(seen),
                hosts);
        return 1;
    }
    return 0;
}
