from akg.backends.npu import Npu
from akg.backends.testing import conformance_test

test_conformance = conformance_test(Npu(), "npu:sim", refuses=["bitcast16"])
