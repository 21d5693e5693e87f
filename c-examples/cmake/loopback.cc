// UCP from C++, built with CMake: a worker sends a vector to itself.
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <vector>

#include <ucp/api/ucp.h>

static void check(ucs_status_t status)
{
    if (status != UCS_OK) {
        std::fprintf(stderr, "failed: %s\n", ucs_status_string(status));
        std::exit(EXIT_FAILURE);
    }
}

static void wait_for(ucp_worker_h worker, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request))
        return check(UCS_PTR_STATUS(request));
    std::unique_ptr<void, decltype(&ucp_request_free)> owner(request, ucp_request_free);
    while (ucp_request_check_status(request) == UCS_INPROGRESS)
        ucp_worker_progress(worker);
    check(ucp_request_check_status(request));
}

static ucp_ep_h connect_to_self(ucp_worker_h worker)
{
    ucp_worker_attr_t attributes{};
    attributes.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
    check(ucp_worker_query(worker, &attributes));

    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = attributes.address;
    ucp_ep_h ep;
    check(ucp_ep_create(worker, &params, &ep));
    ucp_worker_release_address(worker, attributes.address);
    return ep;
}

int main()
{
    ucp_params_t params{};
    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features = UCP_FEATURE_TAG;
    ucp_context_h context;
    check(ucp_init(&params, nullptr, &context));

    const ucp_worker_params_t worker_params{};
    ucp_worker_h worker;
    check(ucp_worker_create(context, &worker_params, &worker));
    ucp_ep_h ep = connect_to_self(worker);

    std::vector<int> sent(100000), received(sent.size());
    std::iota(sent.begin(), sent.end(), 1);
    const size_t bytes = sent.size() * sizeof(int);
    const ucp_tag_t tag = 7;
    const ucp_request_param_t plain{};
    auto receive = ucp_tag_recv_nbx(worker, received.data(), bytes, tag, ~ucp_tag_t{0}, &plain);
    wait_for(worker, ucp_tag_send_nbx(ep, sent.data(), bytes, tag, &plain));
    wait_for(worker, receive);

    wait_for(worker, ucp_ep_close_nbx(ep, &plain));
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    std::puts(received == sent ? "the vector arrived intact" : "the vector was damaged");
    return received == sent ? EXIT_SUCCESS : EXIT_FAILURE;
}
