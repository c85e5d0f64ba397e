// What every kernel shares. NVRTC compiles these files at run time, with no headers to include.
//
// A kernel is a struct with a `run` method, passed by value. Its fields are pointers, i64, f64,
// Divisor, and structs and arrays of those. BLOCK is the number of threads in its blocks.
//
// ARCHITECTURE is the compute capability to assume, such as 90. Tests set it below the GPU's own.

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define EACH_LANE UNROLL for (int lane = 0; lane < N; lane++)

typedef unsigned char u8;
typedef signed char i8;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };
// Any byte but zero is true.
struct boolean { u8 byte; };

template <class A, class B> constexpr bool SAME = false;
template <class A> constexpr bool SAME<A, A> = true;
template <class T> constexpr bool IS_FLOAT = SAME<T, f16> || SAME<T, bf16> || SAME<T, f32> || SAME<T, f64>;

// T, which is const unless it is WRITTEN.
template <class T, bool WRITTEN> struct AccessOf { typedef const T Type; };
template <class T> struct AccessOf<T, true> { typedef T Type; };
template <class T, bool WRITTEN> using Accessed = typename AccessOf<T, WRITTEN>::Type;

// The host lists its arguments with this, once it has named the Kernel. NVRTC has no `offsetof`.
#define CHECK_ARGUMENT(field, Type, offset)                                                       \
    static_assert(SAME<decltype(&((Kernel*)0)->field), Type*>, #field " is not of type " #Type);  \
    static_assert(__INTADDR__(&((Kernel*)0)->field) == offset, #field " is not at offset " #offset)

// The type that arithmetic on T is done in.
template <class T> struct WideOf { typedef i32 Type; };
template <> struct WideOf<f16> { typedef f32 Type; };
template <> struct WideOf<bf16> { typedef f32 Type; };
template <> struct WideOf<f32> { typedef f32 Type; };
template <> struct WideOf<f64> { typedef f64 Type; };
template <> struct WideOf<i64> { typedef i64 Type; };
template <class T> using Wide = typename WideOf<T>::Type;

template <class T> DEVICE Wide<T> widen(T value) { return value; }
template <> DEVICE i32 widen(boolean value) { return value.byte != 0; }
template <> DEVICE f32 widen(bf16 value) { return __uint_as_float(u32(value.bits) << 16); }
template <> DEVICE f32 widen(f16 value) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

template <class T> DEVICE T narrow(Wide<T> wide) { return T(wide); }
template <> DEVICE boolean narrow<boolean>(i32 wide) { return {wide != 0}; }
template <> DEVICE f16 narrow<f16>(f32 wide) {
    f16 value;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(value.bits) : "f"(wide));
    return value;
}
template <> DEVICE bf16 narrow<bf16>(f32 wide) {
    bf16 value;
#if ARCHITECTURE >= 80
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(value.bits) : "f"(wide));
#else
    u32 bits = __float_as_uint(wide);
    value.bits = wide != wide ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
    return value;
}

// Converts as Rust's `as` does: a float saturates, NaN gives zero, and an integer wraps. A half
// type is left for `narrow` to round.
template <class T, class W> DEVICE Wide<T> convert(W value) {
    if constexpr (SAME<T, boolean>) {
        return value != 0;
    } else if constexpr (IS_FLOAT<T>) {
        return value;
    } else if constexpr (IS_FLOAT<W>) {
        constexpr bool SIGNED = !SAME<T, u8>;
        constexpr T HIGHEST = ~0ull >> (64 - 8 * sizeof(T) + SIGNED), LOWEST = SIGNED ? -HIGHEST - 1 : 0;
        return value != value ? 0 : value <= W(LOWEST) ? LOWEST : value >= W(HIGHEST) ? HIGHEST : T(value);
    } else {
        return T(value);
    }
}

DEVICE f32 negative_infinity() { return __uint_as_float(0xff800000); }

DEVICE u32 as_unsigned(i32 index) { return index; }
DEVICE u64 as_unsigned(i64 index) { return index; }

// N values that one thread works on.
template <class W, int N> struct Lanes {
    W at[N];

    DEVICE W& operator[](int lane) { return at[lane]; }
    DEVICE const W& operator[](int lane) const { return at[lane]; }

    static DEVICE Lanes all(W value) {
        Lanes lanes;
        UNROLL for (int lane = 0; lane < N; lane++) lanes[lane] = value;
        return lanes;
    }
};

// The widest type that moves BYTES bytes in whole, aligned accesses.
template <int BYTES> struct ChunkOf { typedef uint4 Type; };
template <> struct ChunkOf<8> { typedef uint2 Type; };
template <> struct ChunkOf<4> { typedef u32 Type; };
template <> struct ChunkOf<2> { typedef unsigned short Type; };
template <> struct ChunkOf<1> { typedef u8 Type; };

template <class T, int N> union Packed {
    typedef typename ChunkOf<sizeof(T) * N>::Type Chunk;
    static constexpr int CHUNKS = sizeof(T) * N / sizeof(Chunk);
    Chunk chunks[CHUNKS];
    T values[N];
};

// `from` is aligned to N elements, or to 16 bytes if that is less.
template <int N, class T> DEVICE Lanes<Wide<T>, N> load(const T* from) {
    typedef Packed<T, N> P;
    P packed;
    UNROLL for (int i = 0; i < P::CHUNKS; i++) packed.chunks[i] = ((const typename P::Chunk*)from)[i];
    Lanes<Wide<T>, N> lanes;
    UNROLL for (int lane = 0; lane < N; lane++) lanes[lane] = widen(packed.values[lane]);
    return lanes;
}

template <int N, class T> DEVICE void store(T* to, const Lanes<Wide<T>, N>& lanes) {
    typedef Packed<T, N> P;
    P packed;
    UNROLL for (int lane = 0; lane < N; lane++) packed.values[lane] = narrow<T>(lanes[lane]);
    UNROLL for (int i = 0; i < P::CHUNKS; i++) ((typename P::Chunk*)to)[i] = packed.chunks[i];
}

// Divides a non-negative index. In 32 bits that is a multiplication by a prepared reciprocal.
struct Divisor {
    i64 value;
    u32 magic, shift;

    DEVICE i32 divide(i32 index) const { return (__umulhi(u32(index), magic) + u32(index)) >> shift; }
    DEVICE i64 divide(i64 index) const { return u64(index) / u64(value); }

    // Leaves the quotient in `index` and returns the remainder.
    template <class I> DEVICE I peel(I& index) const {
        I quotient = divide(index), remainder = index - quotient * I(value);
        index = quotient;
        return remainder;
    }
};

template <class I> DEVICE I thread_index() { return I(blockIdx.x) * BLOCK + I(threadIdx.x); }

// From sm_90 on, a kernel starts while the one before it ends. It may touch memory only after this,
// which also lets the next one start.
DEVICE void await_inputs() {
#if ARCHITECTURE >= 90
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// A kernel that has work to do before `await_inputs` declares AWAITS_INPUTS, and calls it in every thread.
template <class K, class = const bool> constexpr bool AWAITS_ITSELF = false;
template <class K> constexpr bool AWAITS_ITSELF<K, decltype(K::AWAITS_INPUTS)> = true;

template <class K> DEVICE void enter(const K& kernel) {
    if constexpr (!AWAITS_ITSELF<K>) await_inputs();
    kernel.run();
}
