"""Generated programs that once failed, cut down."""

import pytest
from generated.programs import Generated
from generated.trials import Way, check

FAILURES = {
    "a mask leaves one point to reduce": (
        """op f(x: i16[D, 1]) -> (y: f32) {
          y = sum((f32(x[2 * i, j]) if 0 <= 2 * i < D else 0) for j in range(1), i in range(16))
        }""",
        {"D": 1},
        Way(),
    ),
    "a whole register of a masked load is off": (
        """op f(x: i32[C, C]) -> (y: i32[C, C + 2]) {
          y[i, j] = sum(
            (x[i + r - 1, j + s - 2] if 0 <= j + s - 2 < C and 0 <= i + r - 1 < C else 0)
            for s in range(3), r in range(3)
          )
        }""",
        {"C": 48},
        Way(fusion="all", machine=45),
    ),
    "a box ends at the counter of a loop around the kernel": (
        """op f(inout x: f64[B, C], w: f64[C, A]) {
          for s in range(0, A, 2) {
            t[i, j] = sum(x[i, k] * w[k, j] for k in range(C))
            x[i, j] = f64(i32(t[i, 0] + (t[s - 1, s] if 0 <= s - 1 < B else 0)) % 13 - 6)
          }
        }""",
        {"A": 17, "B": 9, "C": 9},
        Way(fusion="all", tiles=1),
    ),
    "an extent shrinks as a size grows": (
        """op f(x: f32[2, 5, 19, 21], w: f32[18, 5, R, 3]) -> (y) {
          y = max_pool2d(relu(conv2d(x, w, padding = 1)), 2, 2)
        }""",
        {"R": 5},
        Way(dynamic=True),
    ),
    "an extent is a number divided by a size": (
        "op f(x: f32[6], like: f32[N]) -> (y: f32[N, 6 // N]) { y[i, j] = x[j] + like[i] }",
        {"N": 3},
        Way(dynamic=True),
    ),
    "a vector load ends in the padding of shared memory": (
        "op f(x: f32[N]) -> (top: f32, rounded: f32[N]) { top = reduce_max(x); rounded = softmax(x, 0) }",
        {"N": 7},
        Way(fusion="all", target="gpu:sim"),
    ),
    "the NPU's simulator fills a tile with a bf16 scalar": (
        "op f(x: bf16[N, M], fill: bf16[]) -> (y: bf16[N, M], z: bf16[N, M]) { y[i, j] = fill; z[i, j] = 0 }",
        {"N": 7, "M": 130},
        Way(target="npu:sim"),
    ),
    "the NPU's simulator copies a constant tile": (
        "op f(inout x: i32[N, M]) { x[i, j] -= x[i, j] }",
        {"N": 33, "M": 16},
        Way(target="npu:sim"),
    ),
    "a padded read that never lands leaves a buffer with no reader": (
        """op f(x: bf16[B, 1], w: bf16[C, D, 5]) -> (y: f32[C, B, 1]) {
          t: f32[D, B, 1]
          t[d, b, j] = x[b, j]
          y[c, b, j] = sum(
            (f32(bf16(t[d, b, 3 * j + r - 3])) if 0 <= 3 * j + r - 3 < 1 else 0) * w[c, d, r]
            for d, r in range(5) if r <= j
          )
        }""",
        {"B": 4, "C": 9, "D": 31},
        Way(machine=62264),
    ),
    "a mask hides a size from every box of a tiling": (
        """op f(x: f32[D, B + D], w: f32[B + D, D], like: f32[B]) -> (y: f32[D, D]) {
          y[i, j] = sum((x[i, k] * (w[k, j] % (abs(x[j, k]) + 1)) if k <= i else 0) for k in range(B + D))
        }""",
        {"B": 3, "D": 9},
        Way(fusion="none", dynamic=True, target="gpu:sim"),
    ),
    "a read at a negative position can never happen": (
        "op f(x: f32[N, 1]) -> (y: f32[N, 1]) { y[i, j] = x[i - 1, j - 1] if 0 <= i - 1 and 0 <= j - 1 else 1 }",
        {"N": 67},
        Way(target="npu:sim"),
    ),
    "a grid's extent comes from data": (
        """op f(inout x: f32[C, C, B], ends: i64[2]) {
          low = ends[0] % (B + 1)
          high = min(low + ends[1] % 40, B)
          x[:, :, low:high] = f32(x[:, :, low:high])
        }""",
        {"B": 9, "C": 2},
        Way(fusion="all", machine=24714),
    ),
    "a filter depends on an outer reduced axis and on the columns of a strip": (
        "op f(x: f32[2, M, N]) -> (y: f32[N]) { y[j] = sum(x[b, i, j] for b, i if b <= j) }",
        {"M": 20, "N": 300},
        Way(),
    ),
}


@pytest.mark.parametrize("name", FAILURES)
def test_it_stays_fixed(name):
    source, sizes, way = FAILURES[name]
    check(Generated(source, sizes), way)
