// Tensor cores, and the asynchronous copies that feed them.

INLINE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Starts to copy 16 bytes, or to write zeros unless `inside`.
INLINE void start_copy(void* to, const void* from, bool inside) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(inside ? 16 : 0) : "memory");
}
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int Pending> INLINE void await_copies() { asm volatile("cp.async.wait_group %0;" :: "n"(Pending) : "memory"); }

// A chunk of an operand in shared memory, indexed [outer][k], or [k][outer] if it is transposed. A wide operand is
// made of several narrow pieces, the largest first, whose chunks are `Stride` elements apart.
template <int Pitch, bool Transposed, int Pieces, int Stride> struct Staged {
  static constexpr int pieces = Pieces, stride = Stride;

  // Loads four matrices of 8 rows of 16 bytes. Each lane names the corner of the one that it helps to load.
  template <class T> static INLINE void load(u32 (&to)[4], const T* chunk, int outer, int k) {
    const int row = threadIdx.x % 8;
    if constexpr (Transposed)
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(shared_address(chunk + (k + row) * Pitch + outer)) : "memory");
    else
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(shared_address(chunk + (outer + row) * Pitch + k)) : "memory");
  }
};

#define MULTIPLY_ADD(L, R, Sum, kind, instruction)                                                        \
  INLINE void multiply_add(L, R, Sum (&sums)[4], const u32 (&left)[4], const u32* right) {                \
    asm volatile("mma.sync.aligned." instruction                                                          \
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                \
        : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3])                                      \
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));          \
  }
MULTIPLY_ADD(f16, f16, f32, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
MULTIPLY_ADD(bf16, bf16, f32, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
MULTIPLY_ADD(i8, i8, i32, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
MULTIPLY_ADD(i8, u8, i32, "+r", "m16n8k32.row.col.s32.s8.u8.s32")
MULTIPLY_ADD(u8, i8, i32, "+r", "m16n8k32.row.col.s32.u8.s8.s32")
MULTIPLY_ADD(u8, u8, i32, "+r", "m16n8k32.row.col.s32.u8.u8.s32")

// Rows x Columns sums, held by 2 x 4 warps in fragments of 16 x 8.
template <class Sum, int Rows, int Columns, int Depth, class Left, class Right> struct MatrixTile {
  static constexpr int down = Rows / 32, across = Columns / 32;
  Sum sums[down][across][4] = {};

  static INLINE int first_row() { return threadIdx.x / 128 * (Rows / 2); }
  static INLINE int first_column() { return threadIdx.x / 32 % 4 * (Columns / 4); }

  template <class L, class R> INLINE void multiply(const L* left, const R* right) {
    constexpr int run = 16 / sizeof(L);
    const int low = threadIdx.x / 8 % 2, high = threadIdx.x / 16 % 2;
#pragma unroll
    for (int k = 0; k < Depth; k += 2 * run) {
      u32 a[down][Left::pieces][4], b[across / 2][Right::pieces][4];
#pragma unroll
      for (int m = 0; m < down; ++m)
#pragma unroll
        for (int p = 0; p < Left::pieces; ++p)
          Left::load(a[m][p], left + p * Left::stride, first_row() + 16 * m + 8 * low, k + run * high);
#pragma unroll
      for (int n = 0; n < across / 2; ++n)
#pragma unroll
        for (int q = 0; q < Right::pieces; ++q)
          Right::load(b[n][q], right + q * Right::stride, first_column() + 16 * n + 8 * high, k + run * low);
#pragma unroll
      for (int m = 0; m < down; ++m)
#pragma unroll
        for (int n = 0; n < across; ++n) add<L, R>(sums[m][n], a[m], b[n / 2], n % 2 * 2);
    }
  }

  // Tensor cores truncate as they add, so the products of pieces of floats are summed apart, from the smallest.
  // Pieces of integers are digits in base 256, and go by Horner's rule.
  template <class L, class R>
  static INLINE void add(Sum (&to)[4], const u32 (&a)[Left::pieces][4], const u32 (&b)[Right::pieces][4], int first) {
    if constexpr (Left::pieces * Right::pieces == 1) {
      multiply_add(L{}, R{}, to, a[0], b[0] + first);
    } else {
      constexpr int last = Left::pieces + Right::pieces - 2;
      Sum part[4] = {};
#pragma unroll
      for (int step = 0; step <= last; ++step) {
#pragma unroll
        for (int n = 0; n < 4; ++n) part[n] = is_float<Sum> ? part[n] : times(part[n], Sum(256));
#pragma unroll
        for (int p = 0; p < Left::pieces; ++p) {
          const int q = (is_float<Sum> ? last - step : step) - p;
          if (0 <= q && q < Right::pieces) multiply_add(L{}, R{}, part, a[p], b[q] + first);
        }
      }
#pragma unroll
      for (int n = 0; n < 4; ++n) to[n] = plus(to[n], part[n]);
    }
  }

  // The place and value of each of this thread's Rows * Columns / 256 sums.
  INLINE int row(int n) const { return first_row() + n / (4 * across) * 16 + threadIdx.x % 32 / 4 + n / 2 % 2 * 8; }
  INLINE int column(int n) const { return first_column() + n / 4 % across * 8 + threadIdx.x % 4 * 2 + n % 2; }
  INLINE Sum sum(int n) const { return sums[n / (4 * across)][n / 4 % across][n % 4]; }

  INLINE bool is_finite() const {
    Sum zero = 0;
#pragma unroll
    for (int n = 0; n < 4 * down * across; ++n) zero = fma(sum(n), Sum(0), zero);
    return zero == 0;
  }
};
