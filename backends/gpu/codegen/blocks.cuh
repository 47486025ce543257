// What the threads of a block do together: wide accesses, reductions and faults.

extern __shared__ __align__(16) u8 shared[];

// Neighbouring elements that move in one access.
template <class T, int Count> struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Pack {
  T at[Count];
};

template <int Bytes> struct Word { using Type = uint4; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<4> { using Type = u32; };
template <> struct Word<2> { using Type = u16; };
template <> struct Word<1> { using Type = u8; };

// A scalar that was passed in the low bytes of a word.
GENERIC T low_bits(u64 word) {
  if constexpr (sizeof(T) == 8) return bits_as<T>(word);
  else return bits_as<T>(typename Word<sizeof(T)>::Type(word));
}

template <int Count, class T> INLINE Pack<T, Count> load(const T* from) {
  using Piece = typename Word<alignof(Pack<T, Count>)>::Type;
  Pack<T, Count> pack;
#pragma unroll
  for (int n = 0; n < sizeof(pack) / sizeof(Piece); ++n) ((Piece*)&pack)[n] = ((const Piece*)from)[n];
  return pack;
}

template <int Count, class T> INLINE void store(T* to, const Pack<T, Count>& pack) {
  using Piece = typename Word<alignof(Pack<T, Count>)>::Type;
#pragma unroll
  for (int n = 0; n < sizeof(pack) / sizeof(Piece); ++n) ((Piece*)to)[n] = ((const Piece*)&pack)[n];
}

// Hides how a loop's counter moves. NVRTC 13.0 crashes on some loops that load what an earlier iteration stored.
INLINE int opaque(int counter) { asm("" : "+r"(counter)); return counter; }
INLINE i64 opaque(i64 counter) { asm("" : "+l"(counter)); return counter; }

// The first thread to fail a bounds check leaves the site, counted from 1, the index and the size.
INLINE void report(i64* fault, u64 site, i64 index, i64 size) {
  if (atomicCAS((u64*)fault, 0, site) == 0) fault[1] = index, fault[2] = size;
}

// Leaves a bit for each thread in `votes`, for the whole block to read.
INLINE void vote(u32* votes, bool passes) {
  const u32 bits = __ballot_sync(~0u, passes);
  if (threadIdx.x % 32 == 0) votes[threadIdx.x / 32] = bits;
  __syncthreads();
}
INLINE int lowest_bit(u32 bits) { return 31 - __clz(bits & -bits); }

// A fold starts from its identity, takes in values with `add` and other threads' folds with `merge`.
template <class T, T (*Combine)(T, T)> struct Fold {
  T value;
  INLINE void add(T next) { value = Combine(value, next); }
  INLINE void add_product(T left, T right) { value = fma(left, right, value); }
  INLINE void merge(Fold other) { add(other.value); }
  INLINE Fold finish() const { return *this; }
  INLINE T result() const { return value; }
};
template <class T> using Sum = Fold<T, plus<T>>;
template <class T> using Prod = Fold<T, times<T>>;
template <class T> using Max = Fold<T, greatest<T>>;
template <class T> using Min = Fold<T, least<T>>;

// Sums blocks apart, so that rounding errors do not grow with the length.
template <class T, int Block> struct LongSum {
  T value;
  f64 total = 0;
  int count = 0;
  INLINE void step() { if (++count == Block) total += value, value = 0, count = 0; }
  INLINE void add(T next) { value += next, step(); }
  INLINE void add_product(T left, T right) { value = fma(left, right, value), step(); }
  INLINE Sum<T> finish() const { return {T(total + value)}; }
};

// The first best value, where NaN beats every number.
template <class T, bool Largest> struct Best {
  T value;
  i64 position = -1;
  static INLINE bool beats(T a, T b) { return b == b && !(Largest ? a <= b : a >= b); }
  INLINE void add(T next, i64 at) { if (position < 0 || beats(next, value)) value = next, position = at; }
  INLINE void merge(Best other) {
    const bool sooner = other.position < position && !beats(value, other.value);
    if (other.position >= 0 && (position < 0 || sooner || beats(other.value, value))) *this = other;
  }
  INLINE Best finish() const { return *this; }
  INLINE i64 result() const { return position; }
};
template <class T> using Argmax = Best<T, true>;
template <class T> using Argmin = Best<T, false>;

GENERIC T exchanged(T value, int distance) {
  if constexpr (sizeof(T) < 4) return T(__shfl_xor_sync(~0u, int(value), distance));
  else return __shfl_xor_sync(~0u, value, distance);
}
template <class T, T (*Combine)(T, T)> INLINE Fold<T, Combine> exchanged(Fold<T, Combine> fold, int distance) {
  return {exchanged(fold.value, distance)};
}
template <class T, bool Largest> INLINE Best<T, Largest> exchanged(Best<T, Largest> fold, int distance) {
  return {exchanged(fold.value, distance), exchanged(fold.position, distance)};
}

// Merges the folds of each team of `Members` threads, `Stride` apart, for the team's first thread: by shuffles within
// a warp, then through `scratch`, which has room for a fold for each thread. All threads of the block must call it.
template <int Members, int Stride, class F> INLINE auto merged(F fold, u8* scratch) {
#pragma unroll
  for (int distance = Stride; distance < Members * Stride && distance < 32; distance *= 2)
    fold.merge(exchanged(fold, distance));
  if constexpr (Members > 1 && Members * Stride > 32) {
    constexpr int step = Stride < 32 ? 32 : Stride;
    const auto slot = [=](u32 thread) { return (F*)scratch + (thread / step * Stride + thread % step); };
    if (threadIdx.x % step < Stride) *slot(threadIdx.x) = fold;
    __syncthreads();
    if (threadIdx.x % (Members * Stride) < Stride) {
#pragma unroll
      for (int other = step; other < Members * Stride; other += step) fold.merge(*slot(threadIdx.x + other));
    }
    __syncthreads();
  }
  return fold.result();
}
