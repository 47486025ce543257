// The language's types, and the operations whose meaning differs from C++'s.

using i8 = signed char;   using i16 = short;          using i32 = int;      using i64 = long long;
using u8 = unsigned char; using u16 = unsigned short; using u32 = unsigned; using u64 = unsigned long long;
using f32 = float;        using f64 = double;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

#define INLINE __device__ __forceinline__
#define GENERIC template <class T> INLINE
template <class T> constexpr bool is_float = T(0.5) != T(0);
template <class T> constexpr bool is_signed = T(-1) < T(0);

// Signed overflow is undefined in C++, so integers are added and multiplied as unsigned ones.
GENERIC auto wrapping(T a) { if constexpr (sizeof(T) == 8) return u64(a); else return u32(a); }
GENERIC T plus(T a, T b) { if constexpr (is_float<T>) return a + b; else return T(wrapping(a) + wrapping(b)); }
GENERIC T times(T a, T b) { if constexpr (is_float<T>) return a * b; else return T(wrapping(a) * wrapping(b)); }
GENERIC T minus(T a, T b) { return T(wrapping(a) - wrapping(b)); }
GENERIC T negated(T a) { return minus(T(0), a); }
GENERIC T magnitude(T a) { return a > 0 ? a : negated(a); }
GENERIC T sign(T a) { return a > 0 ? T(1) : a == 0 ? T(0) : a == a ? T(-1) : a; }
GENERIC T greatest(T a, T b) { return a > b || a != a ? a : b; }
GENERIC T least(T a, T b) { return a < b || a != a ? a : b; }
GENERIC T shift_left(T a, T count) { return u64(count) < 8 * sizeof(T) ? T(wrapping(a) << count) : T(0); }
GENERIC T shift_right(T a, T count) { return u64(count) < 8 * sizeof(T) ? T(a >> count) : T(i64(a) < 0 && is_signed<T> ? -1 : 0); }

GENERIC T truncated_remainder(T a, T b) {
  if constexpr (is_float<T>) return fmod(a, b);
  else return b == 0 || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b);
}

GENERIC T floor_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  if constexpr (is_float<T>) if (rest == 0) return copysign(T(0), b);
  return rest != 0 && (rest > 0) != (b > 0) ? plus(rest, b) : rest;
}

GENERIC T floor_quotient(T a, T b) {
  const T rest = truncated_remainder(a, b);
  const T borrow = rest != 0 && (rest > 0) != (b > 0);
  if constexpr (is_float<T>) {
    if (b == 0) return a / b;
    const T whole = (a - rest) / b - borrow, below = floor(whole);
    return whole == 0 ? copysign(T(0), a / b) : whole - below > T(0.5) ? below + 1 : below;
  } else {
    return b == 0 ? T(0) : is_signed<T> && b == T(-1) ? negated(a) : T(a / b - borrow);
  }
}

GENERIC T power(T base, T exponent) {
  if (is_signed<T> && i64(exponent) < 0) return magnitude(base) != 1 ? T(0) : exponent & 1 ? base : T(1);
  T result = 1;
  for (; exponent; exponent >>= 1, base = times(base, base))
    if (exponent & 1) result = times(result, base);
  return result;
}

// Float to integer: truncates, saturates, and turns NaN into 0.
template <class T, class Float> INLINE T saturated(Float a) {
  constexpr T highest = T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>)), lowest = T(~highest);
  return a != a ? T(0) : a <= Float(lowest) ? lowest : a >= Float(highest) ? highest : T(a);
}

template <class T, class Source> INLINE T bits_as(Source a) { T same; memcpy(&same, &a, sizeof(T)); return same; }

// Rounds to odd, which leaves a second rounding, to a half-width type, correct.
INLINE f32 marked(f32 truncated, bool exact) { return __uint_as_float(__float_as_uint(truncated) | !exact); }
INLINE f32 odd(f64 a) { const f32 near = __double2float_rz(a); return marked(near, f64(near) == a); }
INLINE f32 odd(i64 a) { const f32 near = __ll2float_rz(a); return marked(near, i64(near) == a); }
INLINE f32 odd(u64 a) { const f32 near = __ull2float_rz(a); return marked(near, u64(near) == a); }

INLINE f32 widened(f16 a) { f32 wide; asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(a.bits)); return wide; }
INLINE f32 widened(bf16 a) { return __uint_as_float(u32(a.bits) << 16); }
INLINE f16 to_f16(f32 a) { f16 half; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(a)); return half; }
INLINE bf16 to_bf16(f32 a) { bf16 half; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(a)); return half; }
