// The Machine of numbers.cuh for a CPU: that of the CPU path, and of the test emulator. With no
// instructions for casts, it runs the code that sm_80 does for float8.
#pragma once

namespace permuted::numbers {

struct HostMath {
  static constexpr bool kHasHalves = false;
  static constexpr bool kHasFloat8 = false;

  static float fused_multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
  static double fused_multiply_add(double a, double b, double c) { return __builtin_fma(a, b, c); }
  static float nearest_integer(float value) { return __builtin_rintf(value); }
  static double nearest_integer(double value) { return __builtin_rint(value); }
  static float toward_zero(float value) { return __builtin_truncf(value); }
  static double toward_zero(double value) { return __builtin_trunc(value); }
  // As a GPU's fminf, but `b` must not be a NaN. This form is one vector instruction.
  static float smaller(float a, float b) { return a < b ? a : b; }
  static float size_of(float value) { return __builtin_fabsf(value); }
  static double size_of(double value) { return __builtin_fabs(value); }
  static float square_root(float a) { return __builtin_sqrtf(a); }
  static double square_root(double a) { return __builtin_sqrt(a); }
  static float exponential(float a) { return __builtin_expf(a); }
  static double exponential(double a) { return __builtin_exp(a); }
  static float logarithm(float a) { return __builtin_logf(a); }
  static double logarithm(double a) { return __builtin_log(a); }
  static float hyperbolic_tangent(float a) { return __builtin_tanhf(a); }
  static double hyperbolic_tangent(double a) { return __builtin_tanh(a); }
  static float error_function(float a) { return __builtin_erff(a); }
  static double error_function(double a) { return __builtin_erf(a); }
  template <class Real>
  static Real reciprocal_square_root(Real a) {
    return 1 / square_root(a);
  }
  static double multiply(double a, double b) { return a * b; }

  // A CPU's NaN may have a sign, which would show in a format that has no NaN.
  static float multiply(float a, float b) {
    const float product = a * b;
    return __builtin_isnan(product) ? __builtin_nanf("0x3FFFFF") : product;
  }
};

}  // namespace permuted::numbers
