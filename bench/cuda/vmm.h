/* Memory of the virtual memory management (VMM) calls: chunks, mapped into a reservation. */

#define DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

static const CUmemLocation on_device = {.type = CU_MEM_LOCATION_TYPE_DEVICE};

static inline CUresult create_chunk(CUmemGenericAllocationHandle *chunk, size_t size,
                                    CUmemLocation location, CUmemAllocationHandleType handle_type)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location,
                                      .requestedHandleTypes = handle_type};
    return cuMemCreate(chunk, size, &properties, 0);
}

static inline CUdeviceptr reserve(size_t size)
{
    CUdeviceptr address;
    CU(cuMemAddressReserve(&address, size, 0, 0, 0));
    return address;
}

static inline void allow_access(CUdeviceptr address, size_t size)
{
    CUmemAccessDesc access = {.location = on_device, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CU(cuMemSetAccess(address, size, &access, 1));
}

/* The mapping takes over the reference to the chunk. */
static inline void map_chunk(CUdeviceptr address, size_t size, CUmemGenericAllocationHandle chunk)
{
    CU(cuMemMap(address, size, 0, chunk, 0));
    CU(cuMemRelease(chunk));
    allow_access(address, size);
}

static inline void map_new_chunks(CUdeviceptr address, size_t size, int count)
{
    for (int i = 0; i < count; i++) {
        CUmemGenericAllocationHandle chunk;
        CU(create_chunk(&chunk, size, on_device, DESCRIPTOR));
        map_chunk(address + i * size, size, chunk);
    }
}

/* Starts from the address alone, as a library must. */
static inline CUresult export_chunk(int *fd, CUdeviceptr address)
{
    CUmemGenericAllocationHandle chunk;
    CUresult result = cuMemRetainAllocationHandle(&chunk, (void *)address);
    if (result) return result;
    result = cuMemExportToShareableHandle(fd, chunk, DESCRIPTOR, 0);
    CU(cuMemRelease(chunk));
    return result;
}

static inline CUresult import_chunk(CUmemGenericAllocationHandle *chunk, int fd)
{
    return cuMemImportFromShareableHandle(chunk, (void *)(intptr_t)fd, DESCRIPTOR);
}
