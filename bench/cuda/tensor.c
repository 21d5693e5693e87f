/* Describes the memory behind a PyTorch tensor. Python loads this as a library. */
#include "probe.h"

#include "vmm.h"

/* The caller has filled the tensor with ones. */
void describe(CUdeviceptr address, size_t size)
{
    size_t chunks = 0, exported = 0, chunk_size = 0;
    CUresult result = CUDA_SUCCESS;
    for (CUdeviceptr at = address, base; at < address + size; at = base + chunk_size, chunks++) {
        int fd;
        CUmemGenericAllocationHandle chunk;
        CU(cuMemGetAddressRange(&base, &chunk_size, at));
        if ((result = export_chunk(&fd, at))) continue;
        CU(import_chunk(&chunk, fd));
        close(fd);
        CUdeviceptr alias = reserve(chunk_size);
        unsigned char byte;
        map_chunk(alias, chunk_size, chunk);
        CU(cuMemcpyDtoH(&byte, alias + (at - base), 1));
        REQUIRE(byte == 1);
        CU(cuMemUnmap(alias, chunk_size));
        CU(cuMemAddressFree(alias, chunk_size));
        exported++;
    }
    say("  %6zu KiB: %zu chunks of %zu KiB, %zu exported by descriptor (%s)", size / KIB, chunks,
        chunk_size / KIB, exported, error_name(result));
    say("              handle types %llu, range %llu MiB, cuIpcGetMemHandle %s",
        attribute(address, CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES),
        attribute(address, CU_POINTER_ATTRIBUTE_RANGE_SIZE) / MIB,
        error_name(cuIpcGetMemHandle(&(CUipcMemHandle){0}, address)));
}
