// The activation functions and their gradients. Each comparison is written so that NaN takes the
// branch that keeps it.

constexpr f64 SQRT_HALF = 0.7071067811865476, SQRT_2_OVER_PI = 0.7978845608028654, GELU_CUBE = 0.044715;
constexpr f64 LOG2_E = 1.4426950408889634, SOFTPLUS_LINEAR_FROM = 20;

#define FUNCTION template <class W> DEVICE W

FUNCTION relu(W x) { return x < 0 ? 0 : x; }
FUNCTION relu_backward(W x, W dy) { return x <= 0 ? 0 : dy; }

FUNCTION leaky_relu(W x, W slope) { return x > 0 ? x : x * slope; }
FUNCTION leaky_relu_backward(W x, W dy, W slope) { return x > 0 ? dy : dy * slope; }

FUNCTION clipped_relu(W x, W ceiling) { return x < 0 ? 0 : x > ceiling ? ceiling : x; }
FUNCTION clipped_relu_backward(W x, W dy, W ceiling) { return x <= 0 || x >= ceiling ? 0 : dy; }

FUNCTION elu(W x, W alpha) { return x > 0 ? x : alpha * expm1(x); }
FUNCTION elu_backward(W x, W dy, W alpha) { return x > 0 ? dy : dy * alpha * exp(x); }

// The GPU's own instructions, which are within 2 ulp. Results below 2^-126 are zero.
DEVICE f32 native_exp2(f32 x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
DEVICE f32 native_reciprocal(f32 x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE f64 normal_distribution(f64 x) { return 0.5 * (1 + erf(x * SQRT_HALF)); }
// A minimax fit to the logarithm of the tail, which falls all the way to infinity. It is off by 4e-8
// at most, as much as 1 + erf is in f32, and takes half the instructions.
DEVICE f32 normal_distribution(f32 x) {
    constexpr f32 FIT[] = {2.13333969e-5f, -1.05496081e-4f, -3.17473663e-4f, 7.27697276e-3f, -5.26254885e-2f, -0.459172875f, -1.15110826f, -1};
    f32 exponent = -1.25217423e-6f;
    UNROLL for (const f32 coefficient : FIT) exponent = exponent * fabs(x) + coefficient;
    const f32 tail = native_exp2(exponent);
    return x > 0 ? 1 - tail : tail;
}
FUNCTION gelu(W x) { return x * normal_distribution(x); }
FUNCTION gelu_backward(W x, W dy) {
    return dy * (normal_distribution(x) + x * W(SQRT_2_OVER_PI / 2) * exp(W(-0.5) * x * x));
}

FUNCTION approximate_erf(W x) { return tanh(W(SQRT_2_OVER_PI) * (x + W(GELU_CUBE) * x * x * x)); }
FUNCTION gelu_tanh(W x) { return W(0.5) * x * (1 + approximate_erf(x)); }
FUNCTION gelu_tanh_backward(W x, W dy) {
    W t = approximate_erf(x), slope = W(SQRT_2_OVER_PI) * (1 + W(3 * GELU_CUBE) * x * x);
    return dy * W(0.5) * (1 + t + x * (1 - t * t) * slope);
}

DEVICE f64 sigmoid(f64 x) { return 1 / (1 + exp(-x)); }
DEVICE f32 sigmoid(f32 x) { return native_reciprocal(1 + native_exp2(x * f32(-LOG2_E))); }
FUNCTION sigmoid_backward(W x, W dy) { return dy * sigmoid(x) * (1 - sigmoid(x)); }

FUNCTION silu(W x) { return x * sigmoid(x); }
FUNCTION silu_backward(W x, W dy) { return dy * sigmoid(x) * (1 + x * (1 - sigmoid(x))); }

// CUDA has tanh itself.
FUNCTION tanh_backward(W x, W dy) { return dy * (1 - tanh(x) * tanh(x)); }

FUNCTION softplus(W x) { return x > W(SOFTPLUS_LINEAR_FROM) ? x : log1p(exp(x)); }
FUNCTION softplus_backward(W x, W dy) { return x > W(SOFTPLUS_LINEAR_FROM) ? dy : dy * sigmoid(x); }

FUNCTION hard_sigmoid(W x) { return clipped_relu(x + 3, W(6)) * W(1.0 / 6); }
FUNCTION hard_sigmoid_backward(W x, W dy) { return fabs(x) < 3 ? dy * W(1.0 / 6) : 0; }

FUNCTION hard_swish(W x) { return x * hard_sigmoid(x); }
FUNCTION hard_swish_backward(W x, W dy) { return x <= -3 ? 0 : x < 3 ? dy * (x * W(1.0 / 3) + W(0.5)) : dy; }

// tanh(softplus(x)) is n / (n + 2) for n = exp(x) · (exp(x) + 2), which needs one exponential.
FUNCTION tanh_softplus(W x) {
    const W power = exp(x), n = power * (power + 2);
    return x > W(SOFTPLUS_LINEAR_FROM) ? 1 : n / (n + 2);
}
FUNCTION mish(W x) { return x * tanh_softplus(x); }
FUNCTION mish_backward(W x, W dy) {
    const W t = tanh_softplus(x);
    return dy * (t + x * sigmoid(x) * (1 - t * t));
}
