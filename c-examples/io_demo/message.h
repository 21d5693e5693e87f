// What client and server say to each other, and the data that they can check.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

enum Kind : uint32_t { READ, WRITE, READ_DONE, WRITE_DONE };

struct Message {
    uint32_t kind;
    // The receiver's name for the connection.
    uint32_t connection;
    uint32_t serial;
    uint32_t size;
    uint32_t chunk;
    // The seed of the payload, or zero if it is not to be checked.
    uint32_t pattern;

    bool has_payload() const { return kind == WRITE || kind == READ_DONE; }
};

// It differs for every offset and seed, so misplaced and stale data show too.
inline uint64_t pattern_word(uint32_t pattern, size_t offset)
{
    return (uint64_t{pattern} << 32 | offset) * 0x9e3779b97f4a7c15 ^ pattern;
}

inline void fill(char *data, const Message &message)
{
    for (size_t offset = 0; message.pattern && offset < message.size; offset += 8) {
        uint64_t word = pattern_word(message.pattern, offset);
        memcpy(data + offset, &word, std::min<size_t>(8, message.size - offset));
    }
}

// The offset of the first wrong word, or the size if there is none.
inline size_t first_damage(const char *data, const Message &message)
{
    for (size_t offset = 0; message.pattern && offset < message.size; offset += 8) {
        uint64_t word = pattern_word(message.pattern, offset);
        if (memcmp(data + offset, &word, std::min<size_t>(8, message.size - offset)) != 0)
            return offset;
    }
    return message.size;
}
