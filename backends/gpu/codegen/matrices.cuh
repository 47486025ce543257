// Tensor cores, and the asynchronous copies that feed them.

INLINE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Starts to copy 16 bytes, or to write zeros unless `inside`.
INLINE void start_copy(void* to, const void* from, bool inside) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(inside ? 16 : 0) : "memory");
}
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int Pending> INLINE void await_copies() { asm volatile("cp.async.wait_group %0;" :: "n"(Pending) : "memory"); }

// A chunk of an operand in shared memory, indexed [outer][k], or [k][outer] if it is transposed.
template <int Pitch, bool Transposed> struct Staged {
  // Loads four 8 x 8 matrices. Each lane names the corner of the one that it helps to load.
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

#define MULTIPLY_ADD(T)                                                                                   \
  INLINE void multiply_add(T, f32 (&sums)[4], const u32 (&left)[4], const u32* right) {                   \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #T "." #T ".f32 "                               \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                 \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                      \
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));          \
  }
MULTIPLY_ADD(f16)
MULTIPLY_ADD(bf16)

// Rows x Columns sums, held by 2 x 4 warps in fragments of 16 x 8.
template <int Rows, int Columns, int Depth, class Left, class Right> struct MatrixTile {
  static constexpr int down = Rows / 32, across = Columns / 32;
  f32 sums[down][across][4] = {};

  static INLINE int first_row() { return threadIdx.x / 128 * (Rows / 2); }
  static INLINE int first_column() { return threadIdx.x / 32 % 4 * (Columns / 4); }

  GENERIC void multiply(const T* left, const T* right) {
    const int low = threadIdx.x / 8 % 2 * 8, high = threadIdx.x / 16 % 2 * 8;
#pragma unroll
    for (int k = 0; k < Depth; k += 16) {
      u32 a[down][4], b[across / 2][4];
#pragma unroll
      for (int m = 0; m < down; ++m) Left::load(a[m], left, first_row() + 16 * m + low, k + high);
#pragma unroll
      for (int n = 0; n < across / 2; ++n) Right::load(b[n], right, first_column() + 16 * n + high, k + low);
#pragma unroll
      for (int m = 0; m < down; ++m)
#pragma unroll
        for (int n = 0; n < across; ++n) multiply_add(T{}, sums[m][n], a[m], b[n / 2] + n % 2 * 2);
    }
  }

  // The place and value of each of this thread's Rows * Columns / 256 sums.
  INLINE int row(int n) const { return first_row() + n / (4 * across) * 16 + threadIdx.x % 32 / 4 + n / 2 % 2 * 8; }
  INLINE int column(int n) const { return first_column() + n / 4 % across * 8 + threadIdx.x % 4 * 2 + n % 2; }
  INLINE f32 sum(int n) const { return sums[n / (4 * across)][n / 4 % across][n % 4]; }
};
