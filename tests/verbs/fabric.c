#include "fabric.h"

#define DEVICES 4
#define LARGEST_PACKET 4096

/* The kernel repeats its last reading of a device's counters for 10 ms and a tick. */
static void await_fresh_counters(void)
{
    usleep(25000);
}

static long read_counter(const char *device, const char *name)
{
    char path[200];
    long value = -1;

    snprintf(path, sizeof path, "/sys/class/infiniband/%s/ports/1/hw_counters/%s", device, name);
    FILE *file = fopen(path, "r");
    if (file) {
        SETUP(fscanf(file, "%ld", &value) == 1);
        fclose(file);
    }
    return value;
}

long counter(const char *device, const char *name)
{
    await_fresh_counters();
    return read_counter(device, name);
}

long packets(void)
{
    char device[] = "rxe0";
    long sum = 0;

    if (!getenv("IN_GUEST"))
        return -1;
    await_fresh_counters();
    for (; device[3] < '0' + DEVICES; device[3]++)
        sum += read_counter(device, "rcvd_pkts");
    return sum;
}

void expect_carried(long before, size_t bytes)
{
    long count = packets() - before;

    EXPECT(lanes_of("rc_verbs") > 0);
    if (before < 0 || rank != 0)
        return;
    CHECK(count > (long)(bytes / LARGEST_PACKET), "%ld packets cannot hold %zu bytes", count, bytes);
    if (bytes >= KIB)
        note("%zu KiB, %ld packets", bytes / KIB, count);
}

long registration_of(size_t length)
{
    char line[400], wanted[40];
    long number = 0;
    FILE *list = popen("rdma resource show mr", "r");

    SETUP(list != NULL);
    snprintf(wanted, sizeof wanted, " mrlen %zu ", length);
    while (fgets(line, sizeof line, list)) {
        const char *own = strstr(line, " pid "), *name = strstr(line, " mrn ");

        if (strstr(line, wanted) && own && name && atoi(own + strlen(" pid ")) == getpid())
            number = atol(name + strlen(" mrn ")) + 1;
    }
    SETUP(pclose(list) == 0);
    return number;
}

int lanes_of(const char *transport_name)
{
    ucp_transport_entry_t entries[8];
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {entries, COUNT(entries), sizeof *entries}};
    int count = 0;

    OK(ucp_ep_query(me.ep, &attr));
    for (unsigned i = 0; i < attr.transports.num_entries; i++)
        count += strcmp(entries[i].transport_name, transport_name) == 0;
    return count;
}

struct neighbour open_neighbour(void)
{
    struct neighbour neighbour;
    ucp_address_t *address;
    size_t size;

    OK(ucp_worker_create(me.context, &(ucp_worker_params_t){0}, &neighbour.worker));
    OK(ucp_worker_get_address(neighbour.worker, &address, &size));
    OK(try_connect(address, &neighbour.ep));
    ucp_worker_release_address(neighbour.worker, address);
    return neighbour;
}

void greet(struct neighbour neighbour)
{
    static ucp_tag_t tag;
    ucp_tag_recv_info_t info;
    struct op op;
    ucp_request_param_t param = send_param(&op);

    track(&op, ucp_tag_send_nbx(neighbour.ep, "hello", 5, ++tag, &param));
    UNTIL((ucp_worker_progress(neighbour.worker),
           ucp_tag_probe_nb(neighbour.worker, tag, EXACT, false, &info) || me.errors));
    COMPLETE(&op);
}

void use_the_switch(int rails)
{
    static const char *const devices[2][RANKS] = {{"rxe0:1,lo", "rxe2:1,lo"},
                                                  {"rxe0:1,rxe1:1", "rxe2:1,rxe3:1"}};

    if (!getenv("IN_GUEST"))
        skip("it needs the guest's switch");
    setenv("UCX_NET_DEVICES", devices[rails - 1][rank], 1);
}
