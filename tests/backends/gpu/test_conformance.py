from akg.backends.gpu import Gpu
from akg.backends.testing import conformance_test

test_conformance = conformance_test(Gpu(), "gpu:sim")
