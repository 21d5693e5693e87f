/* Names the GPU, and the features that the other steps need. */
#include "probe.h"

#define SHOW(name)                                                      \
    ({                                                                  \
        int value = -1;                                                 \
        cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_##name, 0);    \
        FACT(#name, "%d", value);                                       \
    })

int main(void)
{
    char name[100];
    int version, count;
    start_driver();
    CU(cuDeviceGetName(name, sizeof name, 0));
    CU(cuDriverGetVersion(&version));
    CU(cuDeviceGetCount(&count));
    say("%s, the first of %d; driver API %d, cuda.h %d", name, count, version, CUDA_VERSION);
    SHOW(ASYNC_ENGINE_COUNT);
    SHOW(COMPUTE_MODE);
    SHOW(MPS_ENABLED);
    SHOW(UNIFIED_ADDRESSING);
    SHOW(PAGEABLE_MEMORY_ACCESS);
    SHOW(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
    SHOW(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
    SHOW(HANDLE_TYPE_FABRIC_SUPPORTED);
    SHOW(DMA_BUF_SUPPORTED);
}
