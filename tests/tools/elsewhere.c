/* A stand-in for another UCX, and a program that says which library serves it. */
#include <ucp/api/ucp.h>

#ifdef LIBRARY
const char *ucp_get_version_string(void)
{
    return "another UCX";
}
#else
int main(void)
{
    return puts(ucp_get_version_string()) < 0;
}
#endif
