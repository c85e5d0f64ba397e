// One warp's products of a half type on the tensor cores, from sm_80 on.

// Adds 16x16 `a` times 16x8 `b` to `sums`. Lane 4g + t has their rows g and g + 8, of the columns 2t and 2t + 1.
#define MULTIPLY_FRAGMENTS(T)                                                          \
    DEVICE void multiply_fragments(T, f32* sums, uint4 a, u32 b_low, u32 b_high) {     \
        asm("mma.sync.aligned.m16n8k16.row.col.f32." #T "." #T ".f32"                  \
            " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"         \
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])               \
            : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));        \
    }
MULTIPLY_FRAGMENTS(f16)
MULTIPLY_FRAGMENTS(bf16)

// Four 8x8 matrices from shared memory. Lanes 8i to 8i + 7 each give a row of matrix i.
template <bool TRANSPOSED> DEVICE uint4 load_matrices(const void* row) {
    const u32 place = __cvta_generic_to_shared(row);
    uint4 m;
    if constexpr (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w) : "r"(place));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w) : "r"(place));
    return m;
}
