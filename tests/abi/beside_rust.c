/* Uses libucp.a and other_library.rs in one program. Each must keep to its own Rust runtime. */
#include <ucp/api/ucp.h>

size_t other_allocations(void);
int other_throw_and_catch(int value);

int main(void)
{
    ucp_config_t *config;

    if (ucp_config_read(NULL, NULL, &config) != UCS_OK)
        return puts("ucp_config_read failed"), 1;
    ucp_config_release(config);
    if (other_allocations() != 0)
        return puts("libucp took memory from the other library's allocator"), 1;
    if (other_throw_and_catch(42) != 42 || other_allocations() == 0)
        return puts("the other library lost its unwinding or its allocator"), 1;
    return 0;
}
