// Hides where a value came from, so that the compiler does not unpack it any earlier than here.
DEVICE void keep_packed(unsigned short&) {}
DEVICE void keep_packed(u32& bits) { asm volatile("" : "+r"(bits)); }
DEVICE void keep_packed(uint2& bits) { asm volatile("" : "+r"(bits.x), "+r"(bits.y)); }
DEVICE void keep_packed(uint4& bits) { asm volatile("" : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w)); }
