// Copies of a half type from global to shared memory, which run in the background. They need sm_80.

// The elements in 16 bytes.
constexpr int CHUNK = 8;

// Starts to copy a chunk, in pieces of LANES elements. Only its first `count` are read, and the rest are zeros.
template <int LANES, bool REUSED, class T> DEVICE void copy_chunk(u8* to, const T* data, u32 offset, int count) {
    if constexpr (LANES == 1) {
        Packed<T, CHUNK> packed;
        UNROLL for (int i = 0; i < CHUNK; i++) packed.values[i] = i < count ? data[offset + i] : T{};
        *(uint4*)to = packed.chunks[0];
    } else {
        UNROLL for (int i = 0; i < CHUNK; i += LANES) {
            const u32 place = __cvta_generic_to_shared(to + 2 * i), bytes = i < count ? 2 * LANES : 0;
            const T* from = data + (i < count ? offset + i : 0);
            if constexpr (LANES < CHUNK || REUSED)
                asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(place), "l"(from), "n"(2 * LANES), "r"(bytes));
            else
                asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(from), "r"(bytes));
        }
    }
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's copies but the PENDING latest groups.
template <int PENDING> DEVICE void await_copies() { asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory"); }
